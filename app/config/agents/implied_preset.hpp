// The preset that the command of `run` implies.
#pragma once

#include "app/config/config.hpp"

namespace postern {

// Adds it to `config.presets`, unless the config or a flag gives the agent its API in another way.
// Without a key, only the agent's set-up is added. `sandbox.agent_notice` says which it was.
void imply_preset(const PolicyFlags& flags, Config& config);

}  // namespace postern
