#include "proxy/core/text.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace postern {

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = to_lower(c);
  return lower;
}

std::string to_upper(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) {
    if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
  }
  return upper;
}

bool equals_ignoring_case(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, [](char a, char b) { return to_lower(a) == to_lower(b); });
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const auto first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (true) {
    const auto end = text.find(separator);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string joined;
  for (const auto& piece : pieces) {
    if (&piece != &pieces.front()) joined += separator;
    joined += piece;
  }
  return joined;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::size_t count = 0;
  for (auto at = text.find(from); at != text.npos; at = text.find(from, at + from.size())) ++count;
  std::string replaced;
  replaced.reserve(text.size() - count * from.size() + count * to.size());
  for (auto at = text.find(from); at != text.npos; at = text.find(from)) {
    replaced.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  replaced.append(text);
  return replaced;
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

bool is_alnum_or(std::string_view marks, std::string_view text) {
  return std::ranges::all_of(text, [marks](char c) { return is_alnum(c) || marks.contains(c); });
}

std::string duration_in_words(std::chrono::milliseconds duration) {
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(duration).count();
  if (seconds % 3600 == 0) return fmt::format("{}h", seconds / 3600);
  return seconds % 60 == 0 ? fmt::format("{}m", seconds / 60) : fmt::format("{}s", seconds);
}

std::string printable(std::string_view text, std::size_t limit) {
  std::string safe;
  for (auto rest = text.substr(0, limit); !rest.empty();) {
    const auto* const odd = std::ranges::find_if(rest, [](char c) { return c < ' ' || c > '~'; });
    safe.append(rest.data(), static_cast<std::size_t>(odd - rest.begin()));
    if (odd == rest.end()) break;
    safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(*odd));
    rest = {odd + 1, rest.end()};
  }
  if (text.size() > limit) safe += "...";
  return safe;
}

std::string shell_word(std::string_view text) {
  if (!text.empty() && is_alnum_or("-_.:/", text)) return std::string(text);
  std::string word = "'";
  for (const char c : text) {
    // Within quotes, fish still takes a backslash for an escape.
    word += c == '\'' || c == '\\' ? std::string{'\'', '\\', c, '\''} : std::string(1, c);
  }
  return word + "'";
}

bool mentions_placeholder(std::string_view text) {
  return to_lower(text).contains("postern_placeholder");
}

}  // namespace postern
