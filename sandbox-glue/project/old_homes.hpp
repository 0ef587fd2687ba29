// Brings into a project's home those that its subdirectories and worktrees have had for themselves.
#pragma once

#include "sandbox-glue/project/sharing.hpp"

namespace postern::view {

// The tops of the project's checkouts. A repository that a sandbox made takes over nothing, so it
// has none.
std::vector<Path> checkouts_to_take_over(const Sharing& sharing);

// Nothing is overwritten or deleted: what differs from the project's file of that name stays, as a
// named home. Whatever is in use waits for a later run. Gives lines for the user.
std::vector<std::string> take_over_old_homes(const Path& state_directory,
                                             const Path& working_directory, const Sharing& sharing);

}  // namespace postern::view
