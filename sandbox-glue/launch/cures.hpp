// What to tell somebody on whose machine the sandbox can't be made.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace postern {

// For a refused namespace, from the kernel's settings under `sysctl`.
std::string namespace_cure(const std::filesystem::path& sysctl = "/proc/sys");

// For what bubblewrap printed as it gave up. Empty if none is known.
std::string bubblewrap_cure(std::string_view complaint);

}  // namespace postern
