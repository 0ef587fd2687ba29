// Stand-ins that look like the values they replace.
#pragma once

#include "proxy/core/secret.hpp"

namespace postern::view {

// `count` bytes that only the holder of the key can work out from `purpose` and `input`.
std::string keyed_bytes(const Secret& key, std::string_view purpose, std::string_view input,
                        std::size_t count);

// It has the value's known prefix, alphabet and length, and the separators of a long one. A value
// with room for fewer than 64 bits gets a longer one. Of a JWT, only the signature changes.
std::string placeholder_for(const Secret& key, std::string_view value);

// Each ends in a 32-bit tag, so nothing need be remembered to tell.
bool is_placeholder(const Secret& key, std::string_view value);

}  // namespace postern::view
