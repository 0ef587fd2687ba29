// Which ports of its loopback a sandbox has tried in vain, and which ones the host listens on.
#pragma once

#include <cstdint>
#include <set>

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

// A socket that gets a copy of each reset with which 127.0.0.1 or ::1 of this network namespace
// refuses a connection. It only looks on. Where the kernel gives none, it never gets anything.
UniqueFd watch_refusals(int family);
// Those since the last call, or some of them.
std::set<std::uint16_t> take_refused_ports(int watch, int family);

// The TCP ports that 127.0.0.1 or ::1 would reach, from the kernel's list. Nothing is sent to them.
std::set<std::uint16_t> listening_loopback_ports();

}  // namespace postern
