// What to tell somebody on whose machine the sandbox can't be made.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace postern {

// For a refused namespace, from the kernel's settings.
std::string namespace_cure();

// For what bubblewrap printed as it gave up. Empty if none is known.
std::string bubblewrap_cure(std::string_view complaint);

// Empty unless root runs a command that names a program which makes sandboxes.
std::string warning_for_root(const std::vector<std::string>& command);

}  // namespace postern
