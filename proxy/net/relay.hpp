#pragma once

#include <cstdint>

#include "proxy/net/stream.hpp"

namespace postern {

struct Traffic {
  std::uint64_t bytes_out = 0;  // from the sandbox
  std::uint64_t bytes_in = 0;
};

// Carries bytes both ways, half-closes included, until both sides have ended. If it fails or is
// cancelled, closing either stream resets it, so that neither side takes a part for the whole.
Task<Result<>> relay(Stream& client, Stream& origin, Traffic& traffic);

}  // namespace postern
