// These two functions take the place of the C library's in the whole program.
#include "broker/skipping_clock.hpp"

#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <atomic>

namespace {

std::atomic<bool> clock_may_skip = false;
std::atomic<std::int64_t> skipped_seconds = 0;

}  // namespace

extern "C" int clock_gettime(clockid_t clock, timespec* now) noexcept {
  const auto status = ::syscall(SYS_clock_gettime, clock, now);
  if (status == 0 && clock == CLOCK_MONOTONIC) now->tv_sec += skipped_seconds;
  return static_cast<int>(status);
}

extern "C" int timerfd_settime(int timer, int flags, const itimerspec* wanted,
                               itimerspec* before) noexcept {
  constexpr itimerspec soon{.it_value = {0, 5'000'000}};
  if (clock_may_skip && wanted->it_value.tv_sec > 0) wanted = &soon;
  return static_cast<int>(::syscall(SYS_timerfd_settime, timer, flags, wanted, before));
}

namespace postern {

SkippingClock::SkippingClock() {
  clock_may_skip = true;
}

SkippingClock::~SkippingClock() {
  clock_may_skip = false;
  skipped_seconds = 0;
}

void SkippingClock::skip(std::chrono::seconds time) {
  skipped_seconds += time.count();
}

}  // namespace postern
