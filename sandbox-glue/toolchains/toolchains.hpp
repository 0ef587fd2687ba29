#pragma once

#include "sandbox-glue/environment.hpp"
#include "sandbox-glue/view/mounts.hpp"

namespace postern::view {

// Shows what the programs on PATH need, read-only and without credential files, and gives the
// variables by which version managers find themselves. The writable mounts must be there already.
Environment mount_toolchains(Mounts& mounts, const Environment& host, const Path& home);

}  // namespace postern::view
