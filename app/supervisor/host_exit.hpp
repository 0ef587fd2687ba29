// An exit that listens on the host: a TCP address or a Unix socket.
#pragma once

#include "app/supervisor/supervisor.hpp"

namespace postern {

struct HostExitPlan {
  std::variant<Endpoint, std::filesystem::path> address;
  ExitSettings settings;
};

// `address` is `HOST:PORT`, a port on loopback, or a path. Refuses what would be an open proxy.
Result<HostExitPlan> plan_host_exit(std::string_view address, ExitSettings settings);

// Removes its socket file, if it has one, when it goes.
class HostExit {
 public:
  static Result<std::unique_ptr<HostExit>> open(const HostExitPlan& plan);
  HostExit(HostExitPlan bound, UniqueFd socket)
      : bound_(std::move(bound)), socket_(std::move(socket)) {}
  ~HostExit();

  // With the port that it really got.
  std::string address() const;
  // For clients on this host. Empty for a Unix socket, which no URL can name.
  std::string proxy_url() const;
  Exit take_exit() { return {bound_.settings, std::move(socket_), true}; }

 private:
  HostExitPlan bound_;
  UniqueFd socket_;
};

}  // namespace postern
