// `git clone PATH` copies the alternates of a private git directory, which lead nowhere once the
// sandbox has ended.
#pragma once

#include "proxy/core/result.hpp"
#include "sandbox-glue/workspace/scan.hpp"

namespace postern::view {

// Gives the repository copies of what it borrows in that way. `lenders` are the host's directories
// of objects that the sandbox could read.
Result<> dissociate(const Path& git_directory, const std::vector<Path>& lenders);

// With those of submodules.
std::vector<Path> git_directories_among(const Scan& found);

}  // namespace postern::view
