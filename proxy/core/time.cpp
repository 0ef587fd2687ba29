#include "proxy/core/time.hpp"

#include <atomic>
#include <ctime>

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

// Without timegm, which opens the time zone's file.
std::optional<WallTime> parse_time(std::string_view text) {
  using namespace std::chrono;
  const std::string upper = to_upper(text);
  std::tm parts{};
  const char* rest = ::strptime(upper.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return std::nullopt;
  if (*rest == '.') {
    for (++rest; is_digit(*rest);) ++rest;
  }
  rest = ::strptime(rest, "%z", &parts);
  if (rest == nullptr || *rest != '\0') return std::nullopt;
  const sys_days date = year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday;
  return date + hours(parts.tm_hour) + minutes(parts.tm_min) +
         seconds(parts.tm_sec - parts.tm_gmtoff);
}

std::string time_stamp(WallTime time) {
  std::string stamp = format_time(time).substr(0, 19) + 'Z';
  std::erase_if(stamp, [](char c) { return !is_alnum(c); });
  return stamp;
}

}  // namespace postern
