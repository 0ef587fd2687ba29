#pragma once

#include "app/children/proxy_workers.hpp"
#include "sandbox-glue/programs/socket_owners.hpp"

namespace postern {

// From now on, tells the proxy which program has made each connection of the run's session.
void offer_programs(ProxyWorkers& proxy, const std::string& session_id, SocketOwners owners);

}  // namespace postern
