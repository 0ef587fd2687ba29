// What a working directory belongs to.
#pragma once

#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

// Outside a repository, both are the working directory.
struct Project {
  Path checkout;  // the top of the worktree
  Path root;      // the same for all worktrees of a repository
};

Project find_project(const Path& working_directory);

}  // namespace postern::view
