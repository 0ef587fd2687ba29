#include "proxy/core/shell.hpp"

#include <algorithm>

#include "proxy/core/text.hpp"

namespace postern {

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char c) { return is_alnum(c) || std::string_view("-_.:/").contains(c); };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char c : text) {
    // Within quotes, fish still takes a backslash for an escape.
    word += c == '\'' || c == '\\' ? std::string{'\'', '\\', c, '\''} : std::string(1, c);
  }
  return word + "'";
}

}  // namespace postern
