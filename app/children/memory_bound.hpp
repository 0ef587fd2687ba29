#pragma once

#include <cstdint>

namespace postern {

// For `daemon.memory`: a quarter of the machine's memory, which the sandboxes need too, or half of
// the cgroup's limit, which also covers the kernel's socket buffers, whichever is less.
std::uint64_t default_daemon_memory();

}  // namespace postern
