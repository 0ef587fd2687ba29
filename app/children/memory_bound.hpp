#pragma once

#include <cstdint>

namespace postern {

// For `daemon.memory`: a quarter to half of the machine's memory, which the sandboxes need too, and
// at most half of the cgroup's limit, which also covers the kernel's socket buffers.
std::uint64_t default_daemon_memory(std::uint64_t session_memory);

}  // namespace postern
