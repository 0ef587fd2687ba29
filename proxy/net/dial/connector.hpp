#pragma once

#include <memory>
#include <vector>

#include "proxy/core/names/address.hpp"
#include "proxy/io/stream.hpp"

namespace postern {

struct Connected {
  std::unique_ptr<Socket> socket;
  IpAddress address;
};

// Connects to the first of `addresses` that answers, racing them as RFC 8305 does, within
// `limits::connect_time`. It checks nothing: a sandbox's traffic goes through `Dialer`.
Task<Result<Connected>> connect_any(std::vector<IpAddress> addresses, std::uint16_t port);

// Of this machine's interfaces.
Result<std::vector<IpAddress>> list_host_addresses();

}  // namespace postern
