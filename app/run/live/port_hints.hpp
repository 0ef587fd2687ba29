// Tells the user when the sandbox wanted a port that only the host listens on.
#pragma once

#include "app/run/live/run_ports.hpp"
#include "sandbox-glue/terminal/relay.hpp"

namespace postern {

class PortHints {
 public:
  // All must outlive this.
  PortHints(const SandboxNetwork& network, const RunPorts& ports, RunSession& session)
      : network_(network), ports_(ports), session_(session) {}

  // Never finishes. `relay` is null without a terminal.
  Task<> follow(TerminalRelay* relay);
  // For when the sandbox is gone.
  std::string closing_lines();

 private:
  // Gives those that are new, and that may be shown at once.
  std::vector<std::uint16_t> take_refusals();
  bool is_settled(std::uint16_t port) const;

  const SandboxNetwork& network_;
  const RunPorts& ports_;
  RunSession& session_;
  std::set<std::uint16_t> first_refused_;
  std::set<std::uint16_t> wanted_;
};

}  // namespace postern
