// Ports that cross between the loopback of a sandbox and that of the host.
#pragma once

#include <cstdint>

#include "proxy/io/loop.hpp"
#include "sandbox-glue/network/sandbox_network.hpp"

namespace postern {

// A listener on 127.0.0.1 of the sandbox, and one on ::1 if that can be had.
Result<std::vector<UniqueFd>> listen_in_sandbox(const SandboxNetwork& network, std::uint16_t port);

// Carries connections from listeners of the host to the sandbox's own servers.
class Publisher {
 public:
  explicit Publisher(const SandboxNetwork& network) : network_(network) {}
  // Never finishes. Cancelling it closes the listener and its connections.
  Task<> serve(UniqueFd listener, std::uint16_t sandbox_port);

 private:
  Result<UniqueFd> take_socket(int family);
  Task<> carry(UniqueFd client, std::uint16_t port);

  const SandboxNetwork& network_;
  // Made in the sandbox's network, a batch at a time, and not yet connected.
  std::vector<UniqueFd> spare_ipv4_;
  std::vector<UniqueFd> spare_ipv6_;
};

}  // namespace postern
