// What keeps a provider's tool from roaming a host, whatever the allow rules say.
#pragma once

#include "proxy/policy/policy.hpp"

namespace postern {

// Nobody sees a roaming tool's requests, so no rule may hold back a part of what they could be.
std::optional<Refusal> bar_to_roaming(const RuleIndex& rules, const Attempt& attempt);

}  // namespace postern
