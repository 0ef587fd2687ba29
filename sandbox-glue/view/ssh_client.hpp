// The system's settings for ssh, as they must be inside.
#pragma once

#include "sandbox-glue/view/mounts.hpp"
#include "sandbox-glue/view/request.hpp"

namespace postern::view {

// Has ssh know the proxy's host key. Gives variables only where there is no config to add it to.
Result<Environment> mount_ssh_client(Mounts& mounts, const ViewRequest& request);

}  // namespace postern::view
