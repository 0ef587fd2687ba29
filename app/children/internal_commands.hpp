// The hidden commands by which the supervisor runs this binary as the proxy and as the broker.
#pragma once

#include <optional>
#include <string_view>

namespace postern {

// The exit status, or nothing if `name` is no internal command.
std::optional<int> run_internal_command(std::string_view name);

}  // namespace postern
