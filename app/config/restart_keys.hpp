// The keys of the config that a daemon reads only as it starts.
#pragma once

#include "app/config/config.hpp"

namespace postern {

// Gives `next` the values that `in_effect` has for those keys, and lists the ones that differed in
// its `needs_restart`.
void keep_what_needs_a_restart(Config& next, const Config& in_effect);

}  // namespace postern
