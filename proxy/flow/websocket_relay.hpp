#pragma once

#include "proxy/net/relay.hpp"
#include "proxy/wire/masking.hpp"

namespace postern {

// Carries a WebSocket's frames both ways, and with a mask keeps its secrets out of the origin's.
// Gives whether both sides ended properly. Fails on a frame that can't be masked.
Task<Verdict<bool>> relay_websocket(Stream& client, Stream& origin,
                                    std::shared_ptr<const Mask> mask, Traffic& traffic);

}  // namespace postern
