#pragma once

#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

// Of what stays in view. `hidden` is relative to the working directory.
std::vector<std::string> workspace_warnings(const Path& working_directory,
                                            const std::vector<Path>& sockets,
                                            const std::vector<Path>& hidden);

}  // namespace postern::view
