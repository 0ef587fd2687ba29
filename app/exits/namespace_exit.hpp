// The exits that capture a network namespace: a container's, or one that holds a guest's tap.
#pragma once

#include "app/exits/exit_plan.hpp"

namespace postern {

Result<> check_pid_exit(const ExitPlan& plan);
// The session ends with the process.
Task<Result<OpenedExit>> open_pid_exit(ExitPlan plan, ExitOpening opening);

Result<> check_netns_exit(const ExitPlan& plan);
// With a tap, a missing namespace is made, and removed when the session ends.
Task<Result<OpenedExit>> open_netns_exit(ExitPlan plan, ExitOpening opening);

}  // namespace postern
