#pragma once

#include "sandbox-glue/workspace/scan.hpp"

namespace postern::view {

// What the user should know is in view. `hidden` is relative to the working directory.
std::vector<std::string> workspace_warnings(const Mounts& mounts, const Path& working_directory,
                                            const Scan& found,
                                            const std::vector<Path>& repositories,
                                            const std::vector<Path>& hidden);

}  // namespace postern::view
