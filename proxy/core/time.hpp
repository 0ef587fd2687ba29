#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace postern {

// Wall-clock time, for whatever must still be right after the host has slept.
using WallTime = std::chrono::sys_time<std::chrono::milliseconds>;

WallTime wall_now();

// The steady clock, for time limits.
struct Clock : std::chrono::steady_clock {
  static time_point now();
};

// A clock that a test can move: both of the above run ahead of the system's by what it says. Any
// thread may ask.
class ClockShift {
 public:
  virtual ~ClockShift() = default;
  virtual std::chrono::seconds wall() const = 0;
  virtual std::chrono::seconds steady() const = 0;
};
// No shipped program calls this. Null restores the system's clocks.
void inject_clock(const ClockShift* shift);
bool has_injected_clock();

// RFC 3339 in UTC: `2026-03-01T10:00:00.123Z`.
std::string format_time(WallTime time);
// RFC 3339 in any zone, to the second.
std::optional<WallTime> parse_time(std::string_view text);
// To the second, and without punctuation: `20260301T100000Z`.
std::string time_stamp(WallTime time);

}  // namespace postern
