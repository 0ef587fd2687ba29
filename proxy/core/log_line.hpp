// Postern's own messages, on stderr.
#pragma once

#include <string_view>

namespace postern {

// Prints `postern: MESSAGE`.
void log_line(std::string_view message);

// For a process that sessions depend on. From now on, lines that stderr has no room for wait in a
// bounded queue, and those past it are counted and dropped.
void never_wait_for_stderr();

}  // namespace postern
