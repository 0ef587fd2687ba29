// Rules see an SSH command as the request that does the same over HTTPS.
#pragma once

#include <functional>

#include "proxy/policy/policy.hpp"
#include "proxy/wire/ssh/git_command.hpp"

namespace postern {

// What is judged before the origin is dialled. A fetch is two requests over HTTPS and one flow
// here, so the one that fares worse stands for both.
Attempt first_ssh_attempt(const Destination& destination, const GitCommand& command,
                          const std::function<Decision(const Attempt&)>& decide);
// What is judged once a push has named its refs.
Attempt ssh_push_attempt(const Destination& destination, const GitCommand& command, Content refs);

}  // namespace postern
