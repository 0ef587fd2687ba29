#pragma once

#include <vector>

#include "proxy/core/names/address.hpp"

namespace postern {

// Fails if any of them is non-public, is in a closed range, or is one of this host's own.
Result<> check_all_public(const std::vector<IpAddress>& addresses,
                          const std::vector<Cidr>& closed_ranges);

}  // namespace postern
