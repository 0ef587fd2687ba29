// The open ports between a run's sandbox and the host.
#pragma once

#include "app/config/ports.hpp"
#include "app/sessions/session_request.hpp"
#include "sandbox-glue/network/ports.hpp"

namespace postern {

class RunPorts {
 public:
  // `network` must outlive this.
  explicit RunPorts(const SandboxNetwork& network) : network_(network) {}

  // Listens on them all, and gives the session its part.
  Result<> open(const SandboxPorts& ports, SessionRequest& session);
  // Never finishes. Cancelling it closes the published ports.
  Task<> serve();

 private:
  const SandboxNetwork& network_;
  SandboxPorts ports_;
  std::vector<UniqueFd> published_listeners_;
};

}  // namespace postern
