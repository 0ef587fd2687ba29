// What is left to do in a git directory that was served, when the sandbox is gone.
#pragma once

#include "sandbox-glue/git/plan.hpp"
#include "sandbox-glue/git/views.hpp"

namespace postern::view {

// Checks what the view can't: links among the packs, and where a new submodule's checkout really
// is. Gives lines for the user.
std::vector<std::string> check_git_directory(const Path& git_directory, const GitPlan& plan);

// Bases what is held of a config on the host's text as it is now, and names those settings.
std::vector<std::string> settle_held_config(const Path& config, const HeldStore& held,
                                            const GitViewRequest& request);

// Drops the copies below `place` that differ in nothing, so that the host's files show again.
void drop_unchanged_copies(const Path& place, const HeldStore& held);

}  // namespace postern::view
