// What a daemon makes sure of before it touches its state directory.
#pragma once

#include "app/config/config.hpp"
#include "app/state/state_directory.hpp"
#include "broker/sealing.hpp"

namespace postern {

Sealer sealer_for(const Config& config, const StateDirectory& state);

// Fails if the sealing key is not the one that was used, or if the disk is full.
Result<> check_stored_state(const Config& config, const StateDirectory& state);

}  // namespace postern
