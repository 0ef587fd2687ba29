#include "app/api/socket.hpp"

#include "proxy/core/files.hpp"
#include "proxy/io/process.hpp"

namespace postern {

std::optional<ucred> peer_credentials(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return peer;
}

std::optional<uid_t> peer_user(int socket) {
  const auto peer = peer_credentials(socket);
  return peer ? std::optional(peer->uid) : std::nullopt;
}

bool is_peer_suspended(int socket) {
  const auto peer = peer_credentials(socket);
  return peer && is_suspended(peer->pid);
}

}  // namespace postern
