// The host's files that the proxy needs. It can open none, so they are read for it.
#pragma once

#include <functional>

#include "proxy/ipc/session_messages.hpp"

namespace postern {

// Fills in the system's roots and what its resolver's files say.
Result<> read_host_files(ConfigureProxy& message);

// Awaits `changed` whenever the resolver's files have changed, as a laptop's do with its network.
// If that fails, it is tried again.
Task<> follow_resolver_files(std::function<Task<Result<>>()> changed);

}  // namespace postern
