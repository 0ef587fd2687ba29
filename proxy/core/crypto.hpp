// Random values and hashes.
#pragma once

#include <string>
#include <string_view>

namespace postern {

std::string random_bytes(std::size_t count);
// Lower-case letters and digits, five random bits each.
std::string random_id(std::size_t length);
// The 32 bytes of the digest.
std::string sha256(std::string_view bytes);
// Only where a format asks for it. Empty if OpenSSL is set to refuse it.
std::string sha1(std::string_view bytes);

}  // namespace postern
