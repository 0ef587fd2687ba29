#pragma once

#include "proxy/flow/connection.hpp"

namespace postern {

// Serves one of a session's sockets until it is cancelled. Its connections may outlive it.
Task<> serve_exit(LiveSession& live, ExitSettings settings, UniqueFd socket);

}  // namespace postern
