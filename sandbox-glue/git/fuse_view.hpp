// Speaks FUSE for git's views. The root has one directory for each that is served: 0, 1 and so on.
#pragma once

#include "sandbox-glue/git/files.hpp"

namespace postern::view {

// Answers the kernel on `device`, one request at a time, until `lifeline` is readable or closed.
Result<> serve_over_fuse(GitFiles& files, const std::vector<Path>& served, UniqueFd device,
                         int lifeline);

}  // namespace postern::view
