// Finds the process of a sandbox that holds a TCP connection.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proxy/core/names/address.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

class SocketOwners {
 public:
  // A NETLINK_SOCK_DIAG socket of the sandbox's network, and the sandbox's own /proc, which lists
  // no other process and all those of nested namespaces.
  SocketOwners(UniqueFd diagnostics, UniqueFd processes)
      : diagnostics_(std::move(diagnostics)), processes_(std::move(processes)) {}

  // Its `program_name`, or nothing. The work is bounded, but a process can make the read of its
  // command line block, so this is not for a loop's thread.
  std::string program_of(const Endpoint& client, const Endpoint& server);

 private:
  struct Holder {
    int process;
    int descriptor;
  };
  class Search;

  std::optional<std::uint32_t> inode_of(const Endpoint& client, const Endpoint& server) const;
  std::optional<Holder> holder_of(std::uint32_t inode) const;

  UniqueFd diagnostics_;
  UniqueFd processes_;
  std::vector<Holder> recent_;  // the latest first
};

}  // namespace postern
