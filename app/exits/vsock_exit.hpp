// The Unix socket to which Firecracker carries a guest's vsock connections.
#pragma once

#include "app/exits/exit_plan.hpp"

namespace postern {

Result<> check_vsock_exit(const ExitPlan& plan);
Task<Result<OpenedExit>> open_vsock_exit(ExitPlan plan, ExitOpening opening);

}  // namespace postern
