// An agent's parting hint names a command that would look for the conversation outside the sandbox.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace postern {

// The closing lines that repeat the hint in `last_output` as a `postern run` with `own_words`, or
// nothing. Of that output they hold only an id in the form of a UUID, and of `--env` no value.
std::string resume_hint(const std::vector<std::string>& own_words,
                        const std::vector<std::string>& command, std::string_view last_output);

}  // namespace postern
