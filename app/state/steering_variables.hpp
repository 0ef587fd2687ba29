// The variables that a tenant may not name, since `session env` may be evaluated on the host.
#pragma once

#include <string_view>

namespace postern {

// Whether a shell, a loader or a common tool takes it for what to load or run, or where to connect.
bool steers_programs(std::string_view variable);

}  // namespace postern
