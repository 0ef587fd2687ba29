#pragma once

#include <optional>
#include <string_view>

namespace postern {

// Removes the first character from the text. Gives nothing, and leaves the text as it is, unless
// that is well-formed UTF-8.
std::optional<char32_t> take_code_point(std::string_view& text);

}  // namespace postern
