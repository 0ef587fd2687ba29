#pragma once

#include "proxy/core/unique_fd.hpp"

namespace postern {

// The whole life of the broker process, which ends when the supervisor's socket closes. Gives its
// exit status.
int run_broker_process(UniqueFd supervisor, UniqueFd proxy);

}  // namespace postern
