#pragma once

#include "proxy/core/unique_fd.hpp"

namespace postern {

// The whole life of the proxy process, which ends when the supervisor's socket closes. Gives its
// exit status.
int run_proxy_process(UniqueFd supervisor, UniqueFd broker);

}  // namespace postern
