#include "proxy/core/shell.hpp"

#include "proxy/core/text.hpp"

namespace postern {

std::string shell_word(std::string_view text) {
  if (!text.empty() && is_alnum_or("-_.:/", text)) return std::string(text);
  std::string word = "'";
  for (const char c : text) {
    // Within quotes, fish still takes a backslash for an escape.
    word += c == '\'' || c == '\\' ? std::string{'\'', '\\', c, '\''} : std::string(1, c);
  }
  return word + "'";
}

}  // namespace postern
