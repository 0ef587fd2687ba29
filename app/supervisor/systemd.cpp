#include "app/supervisor/systemd.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <chrono>
#include <cstddef>
#include <cstdlib>

#include "proxy/core/text.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

ServiceManager::ServiceManager() {
  if (const char* socket = std::getenv("NOTIFY_SOCKET")) socket_ = socket;
  ::unsetenv("NOTIFY_SOCKET");
}

Result<> ServiceManager::ready(std::string_view status) const {
  return notify(fmt::format("READY=1\nSTATUS={}\n", printable(status, 500)));
}

Result<> ServiceManager::started(pid_t daemon, std::string_view status) const {
  return notify(fmt::format("MAINPID={}\nREADY=1\nSTATUS={}\n", daemon, printable(status, 500)));
}

Result<> ServiceManager::reloading() const {
  const auto now = std::chrono::duration_cast<std::chrono::microseconds>(
      std::chrono::steady_clock::now().time_since_epoch());
  return notify(fmt::format("RELOADING=1\nMONOTONIC_USEC={}\n", now.count()));
}

Result<> ServiceManager::stopping() const {
  return notify("STOPPING=1\nSTATUS=draining\n");
}

Result<> ServiceManager::replaced_by(pid_t successor) const {
  return notify(fmt::format("MAINPID={}\n", successor));
}

Result<> ServiceManager::notify(std::string_view assignments) const {
  if (socket_.empty()) return {};
  sockaddr_un address{.sun_family = AF_UNIX};
  if (socket_.size() >= sizeof address.sun_path) return fail("NOTIFY_SOCKET is too long");
  socket_.copy(address.sun_path, socket_.size());
  if (socket_.starts_with('@')) address.sun_path[0] = '\0';
  const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + socket_.size());

  // systemd's queue can be full for a moment while a machine boots.
  const timeval patience{.tv_sec = 5};
  const UniqueFd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!socket ||
      ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0 ||
      ::sendto(socket.get(), assignments.data(), assignments.size(), MSG_NOSIGNAL,
               reinterpret_cast<const sockaddr*>(&address), length) < 0) {
    return fail_errno("cannot notify the service manager at {}", printable(socket_));
  }
  return {};
}

}  // namespace postern
