// ASCII text helpers that no locale changes.
#pragma once

#include <charconv>
#include <chrono>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace postern {

constexpr char to_lower(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}
constexpr bool is_digit(char c) {
  return c >= '0' && c <= '9';
}
constexpr bool is_alnum(char c) {
  return is_digit(c) || (to_lower(c) >= 'a' && to_lower(c) <= 'z');
}

std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
bool equals_ignoring_case(std::string_view left, std::string_view right);
// Without the spaces, tabs and line ends around it.
std::string_view trim(std::string_view text);
// Empty pieces are kept, so the result is never empty.
std::vector<std::string_view> split(std::string_view text, char separator);
// What is before the first `separator` and what is after it, which is empty if there is none.
constexpr std::pair<std::string_view, std::string_view> split_once(std::string_view text,
                                                                   char separator) {
  const auto at = text.find(separator);
  return {text.substr(0, at), text.substr(at == text.npos ? text.size() : at + 1)};
}
std::string join(const std::vector<std::string>& pieces, std::string_view separator);
// It is built in one allocation, as `to` may be a secret.
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
std::string_view without_byte_order_mark(std::string_view text);
// Whether the text holds nothing but letters, digits and `marks`.
bool is_alnum_or(std::string_view marks, std::string_view text);

// As `+=` for each, with one check for room. No piece may point into `out`.
inline void append_all(std::string& out, std::initializer_list<std::string_view> pieces) {
  const std::size_t start = out.size();
  std::size_t size = start;
  for (const auto piece : pieces) size += piece.size();
  out.resize_and_overwrite(size, [&](char* text, std::size_t /*room*/) {
    text += start;
    for (const auto piece : pieces) text += piece.copy(text, piece.size());
    return size;
  });
}

// Such as `90s`, `15m` or `1h`, rounded up to a second.
std::string duration_in_words(std::chrono::milliseconds duration);

// Untrusted text made safe for a terminal or a log: any byte that is not printable ASCII becomes
// `\xNN`, and what lies past `limit` bytes becomes `...`.
std::string printable(std::string_view text, std::size_t limit = 1024);

// The text as one word of a shell's command line, quoted only if it has to be.
std::string shell_word(std::string_view text);

// Whether the text could hold a credential's placeholder, and so must not be repeated.
bool mentions_placeholder(std::string_view text);

// The whole of `text` as a number, or nothing.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace postern
