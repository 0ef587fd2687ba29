// Turns every connection of a network namespace towards sockets that Postern serves. All of this
// acts on the caller's network namespace, over which it needs CAP_NET_ADMIN: see namespace_job.hpp.
#pragma once

#include "proxy/core/names/address.hpp"
#include "sandbox-glue/network/routing.hpp"

namespace postern {

// `path` is under /proc.
Result<> write_kernel_setting(const std::string& path, std::string_view value);

struct CaptureSockets {
  UniqueFd tcp;
  UniqueFd dns_udp;
  UniqueFd dns_tcp;
};

Result<CaptureSockets> open_capture_sockets(const IpAddress& address);

// For a namespace that has only `lo`. TCP to any other address reaches `tcp`, port 53 reaches the
// DNS sockets, and all else fails as it is sent. If the rules are refused, no route is added.
//
// `netfilter` is a NETLINK_NETFILTER socket. Closing it blocks for some milliseconds, so hand the
// sockets on first.
Result<CaptureSockets> capture_own_traffic(NetlinkSocket& netfilter);

}  // namespace postern
