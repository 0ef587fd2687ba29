#include "proxy/core/time.hpp"

#include <atomic>

#include <fmt/core.h>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

std::atomic<const ClockShift*> injected_shift = nullptr;

}  // namespace

WallTime wall_now() {
  const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  const auto* shift = injected_shift.load();
  return shift != nullptr ? now + shift->wall() : now;
}

Clock::time_point Clock::now() {
  const auto* shift = injected_shift.load();
  return shift != nullptr ? steady_clock::now() + shift->steady() : steady_clock::now();
}

void inject_clock(const ClockShift* shift) {
  injected_shift = shift;
}

bool has_injected_clock() {
  return injected_shift != nullptr;
}

std::string format_time(WallTime time) {
  const auto midnight = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(midnight);
  const std::chrono::hh_mm_ss clock(time - midnight);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     clock.hours().count(), clock.minutes().count(), clock.seconds().count(),
                     clock.subseconds().count());
}

std::string time_stamp(WallTime time) {
  std::string stamp = format_time(time).substr(0, 19) + 'Z';
  std::erase_if(stamp, [](char c) { return !is_alnum(c); });
  return stamp;
}

}  // namespace postern
