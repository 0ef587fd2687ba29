#pragma once

#include <string>
#include <string_view>

namespace postern {

// What a person would call the process that has this /proc/PID/cmdline: its program or, for an
// interpreter, its script, module or npm package. No other argument gets in, as it may be a secret.
// It holds letters, digits and `._+-@`, and may be empty.
std::string program_name(std::string_view command_line);

}  // namespace postern
