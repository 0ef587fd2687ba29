// Preloaded into a daemon's processes, it adds the seconds in /etc/clock-shift to the wall clock.
// libfaketime would read its file again each time, which the confined proxy can't; this maps it.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <ctime>

namespace {

const volatile std::int64_t* const shift = static_cast<std::int64_t*>(::mmap(
    nullptr, sizeof *shift, PROT_READ, MAP_SHARED, ::open("/etc/clock-shift", O_CLOEXEC), 0));

}  // namespace

extern "C" int clock_gettime(clockid_t clock, timespec* now) {
  const auto status = ::syscall(SYS_clock_gettime, clock, now);
  if (status == 0 && clock == CLOCK_REALTIME && shift != nullptr) now->tv_sec += *shift;
  return static_cast<int>(status);
}

extern "C" time_t time(time_t* copy) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  if (copy != nullptr) *copy = now.tv_sec;
  return now.tv_sec;
}
