// What a run can't take from a new config.
#pragma once

#include "app/config/config.hpp"

namespace postern {

// The keys that take effect only at the start, and differ from what the run started with.
std::vector<std::string> keys_needing_a_restart(const Config& first, const Config& next);

}  // namespace postern
