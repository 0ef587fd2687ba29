// A process's control socket: HTTP/1.1 for its owner alone.
#pragma once

#include "app/control/api.hpp"
#include "proxy/net/sockets.hpp"

namespace postern {

class ControlServer {
 public:
  static Result<std::unique_ptr<ControlServer>> start(const StateDirectory& state, ControlApi& api);
  ControlServer(UniqueFd socket, std::filesystem::path path, ControlApi& api);
  ~ControlServer();

 private:
  Task<> accept_clients();
  Task<> serve(UniqueFd client);
  // Says whether the connection may carry another request.
  Task<bool> serve_request(Socket& socket, uid_t user);

  Listener listener_;
  std::filesystem::path path_;
  ControlApi& api_;
  Jobs jobs_;
};

}  // namespace postern
