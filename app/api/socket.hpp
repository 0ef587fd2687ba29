// What both ends of a control socket know of it, and of each other.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string_view>

namespace postern {

inline constexpr std::string_view control_socket_extension = ".sock";

std::optional<ucred> peer_credentials(int socket);
// The user at the other end of a Unix socket.
std::optional<uid_t> peer_user(int socket);
// Whether the process there is stopped, as by Ctrl-Z.
bool is_peer_suspended(int socket);

}  // namespace postern
