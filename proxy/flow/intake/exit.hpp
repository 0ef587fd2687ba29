#pragma once

#include "proxy/flow/connection.hpp"
#include "proxy/ipc/shared_listener_messages.hpp"

namespace postern {

// Serves one of a session's sockets whenever its exits are open, until it retires or `live.exits`
// is cancelled. Its connections may outlive it.
void open_exit(LiveSession& live, ExitSettings settings, UniqueFd socket);
// The same for a listener of captured connections, which also closes when `closed` finishes.
void open_capture_exit_until(LiveSession& live, UniqueFd socket, Task<> closed);
// Serves a proxy client that the supervisor has accepted.
Result<Done> adopt_client(LiveSession& live, const AdoptClient& message, Descriptors sockets);

}  // namespace postern
