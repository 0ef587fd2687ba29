#pragma once

#include "proxy/process/confinement.hpp"

namespace postern {

// Leaves the making, writing and removing of files in the working directory, and nothing else.
Result<> restrict_with_landlock(Leeway leeway);

// Leaves the system calls that a proxy makes. The rest fail.
Result<> restrict_system_calls(Leeway leeway);

// The same two for a process that serves the files below some directories.
Result<> restrict_to_beneath(std::span<const int> directories, Leeway leeway);
Result<> restrict_to_file_calls(Leeway leeway);

}  // namespace postern
