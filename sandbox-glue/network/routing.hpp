// Addresses, routes and redirection in the caller's network namespace. postern-guest compiles this
// too, so it uses nothing of the proxy but headers.
#pragma once

#include <cstdint>

#include "sandbox-glue/network/netlink.hpp"

namespace postern {

inline constexpr std::uint16_t standard_dns_port = 53;
// Low ports, which neither a dev server nor the kernel would pick.
inline constexpr std::uint16_t sandbox_capture_port = 1021;
inline constexpr std::uint16_t sandbox_proxy_port = 1022;

// `purpose` follows "cannot" in the error.
Result<> change_routing(const std::vector<NetlinkMessage>& messages, std::string_view purpose);

Result<> bring_link_up(int index);
Result<> bring_loopback_up();

// Turns what the namespace's own processes send towards 127.0.0.1: DNS to its usual port, and other
// TCP to `sandbox_capture_port`. If the rules are refused, no route is added.
Result<> redirect_own_traffic(NetlinkSocket& netfilter);

// Needs no netfilter: a socket that listens on 0.0.0.0 gets the connections to that whole network.
Result<> take_network_as_local(std::uint32_t address, std::uint8_t prefix);

}  // namespace postern
