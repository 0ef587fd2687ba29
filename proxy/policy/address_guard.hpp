// Decides whether an address that a granted name resolved to may be dialled.
#pragma once

#include <span>

#include "proxy/policy/grant.hpp"

namespace postern {

struct AddressContext {
  std::span<const Cidr> private_ranges;       // `network.private`: for names, not literals
  std::span<const IpAddress> host_addresses;  // of this machine's interfaces
  std::span<const Endpoint> own_sockets;      // Postern's listeners, perhaps on a wildcard address
};

// Refuses with `private_address`. Nothing opens one of Postern's own sockets.
Verdict<> check_address(const Grant& grant, const IpAddress& address,
                        const AddressContext& context);

}  // namespace postern
