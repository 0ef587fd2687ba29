#pragma once

#include "proxy/core/result.hpp"

namespace postern {

// Refuses this process and its descendants the system calls that reach past a network namespace, a
// terminal or the view of the files. Namespaces and mounts stay allowed, for nested sandboxes.
Result<> install_sandbox_syscall_filter();

}  // namespace postern
