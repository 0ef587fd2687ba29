// A process's control sockets, and their passing from one daemon to the next.
#pragma once

#include "app/control/server.hpp"

namespace postern {

using LentControlSockets = std::map<ControlDoor, std::pair<std::string, UniqueFd>>;

class ControlSockets {
 public:
  // Requests wait until `gate` is opened.
  explicit ControlSockets(ControlApi& api) : api_(api) { traffic_.gate.close(); }

  // These use a predecessor's socket where it has the one that is wanted.
  Result<> open_configured(const DaemonConfig& settings, LentControlSockets& lent);
  Result<> open_own(const StateDirectory& state, LentControlSockets& lent);
  void begin_serving();
  void close() { servers_.clear(); }
  std::optional<Endpoint> metrics_endpoint() const;

  Gate& gate() { return traffic_.gate; }
  Task<Result<>> lend_to(Channel& successor);
  // The successor has failed, and may have given a socket to another group.
  void serve_on();
  // Finishes when every connection has gone to the successor.
  Task<> hand_over(ControlServer::PassClient pass_client);
  void adopt(PassedControlClient client, UniqueFd socket);

 private:
  Result<> add(ControlDoor door, Result<ControlListener> listener);

  ControlApi& api_;
  ControlServer::Traffic traffic_;
  std::map<ControlDoor, ControlServer> servers_;
};

}  // namespace postern
