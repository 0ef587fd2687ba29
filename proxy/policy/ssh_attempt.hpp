// Rules see an SSH command as the request that does the same over HTTPS.
#pragma once

#include <optional>

#include "proxy/policy/policy.hpp"
#include "proxy/wire/ssh/git_command.hpp"

namespace postern {

// What is judged before the origin is dialled.
Attempt first_ssh_attempt(const Destination& destination, const GitCommand& command);
// A fetch is two requests over HTTPS and one flow here. Given the second, this is the first, which
// the evaluator judges with it.
std::optional<Attempt> listing_before(const Attempt& attempt);
// What is judged once a push has named its refs.
Attempt ssh_push_attempt(const Destination& destination, const GitCommand& command, Content refs);

}  // namespace postern
