#pragma once

#include <chrono>
#include <string>

namespace postern {

// Wall-clock time, for whatever must still be right after the host has slept.
using WallTime = std::chrono::sys_time<std::chrono::milliseconds>;

WallTime wall_now();
// RFC 3339 in UTC: `2026-03-01T10:00:00.123Z`.
std::string format_time(WallTime time);

}  // namespace postern
