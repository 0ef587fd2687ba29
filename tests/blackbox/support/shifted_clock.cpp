// Linked into `postern-shifted`, it adds the seconds in /etc/clock-shift to the clocks of each of
// its processes. The file is mapped before `main`, since the confined proxy can't open it.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <string_view>

#include "proxy/core/ensure.hpp"
#include "proxy/core/time.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {
namespace {

// The others would give up on a worker whose time limit they saw pass.
bool is_first_worker() {
  std::array<char, 16> name{};
  ::prctl(PR_GET_NAME, name.data());
  return ::gettid() == ::getpid() && std::string_view(name.data()) == "postern-proxy";
}

class ShiftInFile final : public ClockShift {
 public:
  ShiftInFile() {
    const UniqueFd file(::open("/etc/clock-shift", O_RDONLY | O_CLOEXEC));
    if (!file) return;
    void* mapped = ::mmap(nullptr, sizeof *seconds_, PROT_READ, MAP_SHARED, file.get(), 0);
    ensure(mapped != MAP_FAILED, "the clock's file can be mapped");
    seconds_ = static_cast<Seconds*>(mapped);
    inject_clock(this);
  }

  std::chrono::seconds wall() const override { return std::chrono::seconds(seconds_->wall); }
  std::chrono::seconds steady() const override {
    return std::chrono::seconds(is_first_worker() ? seconds_->steady : 0);
  }

 private:
  struct Seconds {
    std::int64_t wall;
    std::int64_t steady;
  };
  const volatile Seconds* seconds_ = nullptr;
};

const ShiftInFile shift;

}  // namespace
}  // namespace postern
