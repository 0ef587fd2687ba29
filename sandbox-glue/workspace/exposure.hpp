#pragma once

#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

// Whether a process of the sandbox can still get at a file that has just been covered: it has the
// file open, or its mount namespace is one that the cover did not reach.
bool is_within_reach(const Path& place);

}  // namespace postern::view
