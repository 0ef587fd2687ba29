#pragma once

#include "proxy/flow/connection.hpp"

namespace postern {

// Serves a connection that the sandbox's firewall has redirected to us.
Task<> serve_captured_client(LiveSession& live, UniqueFd socket);

}  // namespace postern
