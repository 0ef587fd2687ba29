#pragma once

#include "proxy/policy/policy.hpp"
#include "proxy/wire/resolver_files.hpp"

namespace postern {

// The addresses of a name that means the machine itself on the host, and so the sandbox itself
// inside. None if the operator has opened the host's own address to that name.
std::vector<IpAddress> own_addresses(const Hostname& name, const ResolverFiles& files,
                                     const NetworkSettings& network, const Policy& policy);

}  // namespace postern
