// Decides whether an address that a granted name resolved to may be dialled.
#pragma once

#include <span>

#include "proxy/policy/grant.hpp"

namespace postern {

// The console listens on 127.7.7.7 alone, and no proxy dials that. So a proxy needs no news of a
// console to keep its sandboxes out, and `--host-port` and `--publish`, which use 127.0.0.1, can
// neither reach the page nor share its origin in a browser.
inline IpAddress console_address() {
  return IpAddress::from_v4(0x7f070707);
}

struct AddressContext {
  std::span<const Cidr> private_ranges;       // `network.private`: for names, not literals
  std::span<const IpAddress> host_addresses;  // of this machine's interfaces
  std::span<const Endpoint> own_sockets;      // Postern's listeners, perhaps on a wildcard address
  std::span<const Cidr> closed_ranges;        // `network.closed`
};

// What kind of non-public address this is, such as `a loopback address`; nothing for a public one.
// An IPv4 address inside a NAT64 or 6to4 one counts as itself.
std::optional<std::string_view> non_public_kind(const IpAddress& address);

// Also if the address is a NAT64 or 6to4 one that leads there.
bool leads_into(std::span<const Cidr> ranges, const IpAddress& address);

// The refusal of an address of that kind, with the rule that would open it.
Refusal closed_address_refusal(const Destination& destination, Protocol protocol,
                               const IpAddress& address, std::string_view kind);

// Refuses with `private_address`. Nothing opens one of Postern's own sockets.
Verdict<> check_address(const Grant& grant, const IpAddress& address,
                        const AddressContext& context);

}  // namespace postern
