// A virtual machine's tap device, in the caller's network namespace.
#pragma once

#include "proxy/core/names/address.hpp"
#include "sandbox-glue/network/capture.hpp"

namespace postern {

// The host's end of the link, which is the guest's gateway.
struct TapAddress {
  IpAddress address;
  std::uint8_t prefix;

  static Result<TapAddress> parse(std::string_view text);  // `172.16.0.1/30`
  std::string to_string() const;
};

Result<> check_tap_name(std::string_view name);

// It outlasts this process, and whoever is in the namespace may attach to it.
Result<> make_tap(const std::string& name);

struct TapCapture {
  CaptureSockets sockets;
  // Both are missing if the tap's own address leaves the guest none, or if the namespace has a DHCP
  // server already.
  UniqueFd dhcp;
  std::optional<TapAddress> gateway;
};

// TCP from the guest to any address reaches `tcp`, port 53 reaches the DNS sockets, DHCP reaches
// `dhcp`, and all else is rejected. Nothing is forwarded. With no `wanted`, the tap keeps its
// address or gets 172.16.0.1/30.
Result<TapCapture> capture_tap_traffic(NetlinkSocket& netfilter, const std::string& name,
                                       std::optional<TapAddress> wanted);

}  // namespace postern
