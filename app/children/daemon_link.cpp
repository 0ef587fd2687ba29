#include "app/children/daemon_link.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <csignal>

namespace postern {
namespace {

pid_t peer_pid(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.pid : 0;
}

}  // namespace

DaemonLink::DaemonLink(UniqueFd socket, std::string name)
    : socket_(socket.get()),
      pid_(peer_pid(socket_)),
      process_(static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0))),
      channel_(std::move(socket), std::move(name)) {}

bool DaemonLink::is_closed() const {
  pollfd state{.fd = socket_};
  return ::poll(&state, 1, 0) > 0;
}

void DaemonLink::hang_up() const {
  ::shutdown(socket_, SHUT_RDWR);
}

void DaemonLink::kill() const {
  ::syscall(SYS_pidfd_send_signal, process_.get(), SIGKILL, nullptr, 0);
  hang_up();
}

}  // namespace postern
