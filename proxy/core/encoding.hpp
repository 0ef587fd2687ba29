// Bytes as text and back.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/core/text.hpp"

namespace postern {

std::string to_hex(std::string_view bytes);
std::string to_base64(std::string_view bytes);
// The URL-safe alphabet, without padding.
std::string to_base64url(std::string_view bytes);
// Takes either alphabet, with or without padding.
std::optional<std::string> from_base64(std::string_view text);
// Escapes everything but letters, digits and `-._~`, with upper-case digits.
std::string percent_encode(std::string_view bytes);
// The byte that `%` and two hex digits stand for, if those are at `index`.
inline std::optional<char> escape_at(std::string_view text, std::size_t index) {
  if (text[index] != '%' || index + 2 >= text.size()) return std::nullopt;
  const auto byte = parse_integer<std::uint8_t>(text.substr(index + 1, 2), 16);
  if (!byte) return std::nullopt;
  return static_cast<char>(*byte);
}
// A `%` that two hex digits do not follow stays as it is.
std::string percent_decode(std::string_view text);
// The same, and a `+` is a space.
std::string form_decode(std::string_view text);

// Removes the first character from the text. Gives nothing, and leaves the text as it is, unless
// that is well-formed UTF-8.
std::optional<char32_t> take_code_point(std::string_view& text);

}  // namespace postern
