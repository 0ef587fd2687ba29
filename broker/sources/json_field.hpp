#pragma once

#include "proxy/core/result.hpp"
#include "proxy/core/secret.hpp"

namespace postern {

// The string that a JSON Pointer names in `text`. An error never repeats the text.
Result<Secret> json_field(std::string_view text, std::string_view pointer);

}  // namespace postern
