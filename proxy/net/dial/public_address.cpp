#include "proxy/net/dial/public_address.hpp"

#include <ifaddrs.h>

#include <algorithm>

#include "proxy/core/c_ptr.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/policy/address_guard.hpp"

namespace postern {

Result<> check_all_public(const std::vector<IpAddress>& addresses,
                          const std::vector<Cidr>& closed_ranges) {
  for (const IpAddress& address : addresses) {
    if (const auto kind = non_public_kind(address)) {
      return fail("it has {}, and only a public one may be reached", *kind);
    }
    if (leads_into(closed_ranges, address)) return fail("it has an address in `network.closed`");
  }
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return fail_errno("this host's own addresses can't be listed");
  const CPtr<ifaddrs, ::freeifaddrs> interfaces(first);
  for (const auto* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const auto own = entry->ifa_addr != nullptr ? endpoint_of(entry->ifa_addr) : std::nullopt;
    if (own && std::ranges::find(addresses, own->address) != addresses.end()) {
      return fail("it has an address of Postern's host, which may not be reached");
    }
  }
  return {};
}

}  // namespace postern
