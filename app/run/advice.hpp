// The narrowest flags of `run` that let through what a session was refused.
#pragma once

#include "proxy/ipc/session_messages.hpp"

namespace postern {

// Each is a flag with its value, ready for a shell. They cover `wanted`, and nothing in `denied`.
std::vector<std::string> flags_to_allow(const std::vector<Unmet>& wanted,
                                        const std::vector<Unmet>& denied);

}  // namespace postern
