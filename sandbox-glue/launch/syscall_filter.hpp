#pragma once

#include "proxy/core/result.hpp"

namespace postern {

// Refuses this process and its descendants the system calls that reach past a network namespace, a
// terminal or the view of the files. Namespaces and mounts stay allowed, for nested sandboxes.
Result<> install_sandbox_syscall_filter();

// Has the rules that follow hold for 32-bit programs too. Takes and gives what libseccomp does.
int add_32_bit_entry_point(void* filter);

}  // namespace postern
