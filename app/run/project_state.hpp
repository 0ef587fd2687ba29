// What a run finds in the state directory of its project's earlier ones.
#pragma once

#include "app/run/sandboxed_run.hpp"
#include "sandbox-glue/project/sharing.hpp"

namespace postern {

// Takes over what the project's directories have kept for themselves, and says so. Gives where the
// run's home is kept, unless it is to be fresh.
Result<std::optional<view::Path>> open_project_state(const RunRequest& request,
                                                     const view::Path& working_directory);

}  // namespace postern
