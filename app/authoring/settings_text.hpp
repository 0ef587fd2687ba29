// JSON that a person wrote.
#pragma once

#include "proxy/core/json.hpp"

namespace postern {

// An error names the line and, where it is a usual slip, the cause.
Result<json::value> parse_settings_json(std::string_view text);

}  // namespace postern
