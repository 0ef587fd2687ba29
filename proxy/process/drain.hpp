#pragma once

#include <map>
#include <memory>
#include <string>

#include "proxy/flow/connection.hpp"

namespace postern {

using LiveSessions = std::map<std::string, std::unique_ptr<LiveSession>>;  // by id

// Closes every exit and refuses new flows. Finishes once the open flows are over, and their last
// bytes can no longer be lost. Sessions may end meanwhile.
Task<> drain_sessions(LiveSessions& sessions);

}  // namespace postern
