// Preloaded into a daemon's processes, it adds the seconds in /etc/clock-shift to their clocks.
// libfaketime would read its file again each time, which the confined proxy can't; this maps it.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <ctime>
#include <string_view>

namespace {

struct Shifts {
  std::int64_t wall;
  std::int64_t steady;
};

const volatile Shifts* const shifts = static_cast<Shifts*>(::mmap(
    nullptr, sizeof *shifts, PROT_READ, MAP_SHARED, ::open("/etc/clock-shift", O_CLOEXEC), 0));

// Other threads and processes give the kernel times of the steady clock to wait for.
bool is_first_worker() {
  std::array<char, 16> name{};
  ::prctl(PR_GET_NAME, name.data());
  return ::gettid() == ::getpid() && std::string_view(name.data()) == "postern-proxy";
}

}  // namespace

extern "C" int clock_gettime(clockid_t clock, timespec* now) {
  const auto status = ::syscall(SYS_clock_gettime, clock, now);
  if (status != 0 || shifts == nullptr) return static_cast<int>(status);
  if (clock == CLOCK_REALTIME) now->tv_sec += shifts->wall;
  if (clock == CLOCK_MONOTONIC && is_first_worker()) now->tv_sec += shifts->steady;
  return 0;
}

extern "C" time_t time(time_t* copy) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  if (copy != nullptr) *copy = now.tv_sec;
  return now.tv_sec;
}

// A timer that rings early has the worker look at its clock again.
extern "C" int timerfd_settime(int timer, int flags, const itimerspec* wanted, itimerspec* before) {
  constexpr itimerspec soon{.it_value = {0, 20'000'000}};
  if (wanted->it_value.tv_sec > 0 && is_first_worker()) wanted = &soon;
  return static_cast<int>(::syscall(SYS_timerfd_settime, timer, flags, wanted, before));
}
