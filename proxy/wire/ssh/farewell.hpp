#pragma once

#include <string>
#include <string_view>

namespace postern {

// A server's banner and a disconnect (RFC 4253, 11.1), of whose text OpenSSH prints 400 bytes. No
// key is exchanged, so the client is asked about none, and remembers none.
std::string ssh_farewell(std::string_view text);

}  // namespace postern
