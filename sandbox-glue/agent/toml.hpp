// TOML as JSON values. Only toml.cpp sees the library.
#pragma once

#include "proxy/core/json.hpp"

namespace postern::view {

// A date or a time becomes a string.
Result<json::value> parse_toml(std::string_view text);
// Nulls are left out.
std::string write_toml(const json::object& document);

}  // namespace postern::view
