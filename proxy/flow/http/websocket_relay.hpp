#pragma once

#include "proxy/io/relay.hpp"
#include "proxy/wire/secrets/masking.hpp"

namespace postern {

// Carries a WebSocket's frames both ways, and with a mask keeps its secrets out of the origin's.
// Fails on a frame that can't be masked, on the filter's refusal, or unless
// both sides end properly.
Task<Verdict<>> relay_websocket(Stream& client, Stream& origin, std::shared_ptr<const Mask> mask,
                                RelayFilter* filter, Traffic& traffic);

}  // namespace postern
