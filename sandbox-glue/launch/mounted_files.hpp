// A file with a held copy is a mount point, which the kernel lets nobody replace. But git, `sed -i`
// and many editors change a file in no other way. So the init is shown those few system calls, and
// writes such a file in place. This guards nothing: the init can write only what the command can.
#pragma once

#include "proxy/core/unique_fd.hpp"

namespace postern {

// Has those calls of this process and its descendants wait for the other end of the socket. It does
// nothing before Linux 5.19, or under another program that does the same.
void divert_replacing_calls(int socket);

// At that other end, for as long as there are calls.
void serve_replacing_calls(UniqueFd socket);

}  // namespace postern
