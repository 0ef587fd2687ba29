// The interfaces of the caller's network namespace.
#pragma once

#include <string>
#include <vector>

#include "proxy/core/result.hpp"

namespace postern {

struct NetworkInterface {
  std::string name;
  std::string kind;  // the driver: `veth`, `tun`; empty for `lo` and for hardware
  unsigned flags = 0;
  bool is_ethernet = false;
  bool tied_to_other_namespace = false;
};

Result<std::vector<NetworkInterface>> list_interfaces();

// Fails if a packet could leave by anything but the interface named `tap`, which may be empty. One
// that is down counts, since root in the sandbox could bring it up.
Result<> check_no_other_way_out(const std::vector<NetworkInterface>& interfaces,
                                std::string_view tap);

}  // namespace postern
