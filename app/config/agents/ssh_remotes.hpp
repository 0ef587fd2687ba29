// Lets git use a token for remotes that are written for SSH.
#pragma once

#include "app/config/config.hpp"

namespace postern {

// Adds git's settings to `sandbox.preset_env`, unless the policy has its own way to that host's
// SSH.
void send_ssh_remotes_through_https(const std::string& host, Config& config);

}  // namespace postern
