// Bytes as text and back.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace postern {

std::string to_hex(std::string_view bytes);
std::string to_base64(std::string_view bytes);
// The URL-safe alphabet, without padding.
std::string to_base64url(std::string_view bytes);
// Takes either alphabet, with or without padding.
std::optional<std::string> from_base64(std::string_view text);
// Escapes everything but letters, digits and `-._~`, with upper-case digits.
std::string percent_encode(std::string_view bytes);
// A `%` that two hex digits do not follow stays as it is.
std::string percent_decode(std::string_view text);
// The same, and a `+` is a space.
std::string form_decode(std::string_view text);

}  // namespace postern
