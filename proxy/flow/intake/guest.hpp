#pragma once

#include "proxy/flow/connection.hpp"

namespace postern {

// A vsock connection: from postern-guest, or from a plain relay to the proxy.
Task<> serve_guest_client(LiveSession& live, UniqueFd socket);

}  // namespace postern
