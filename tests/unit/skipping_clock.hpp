#pragma once

#include <atomic>

#include "proxy/core/time.hpp"

namespace postern {

// While one exists, the steady clock of every thread can skip ahead, and event loops soon notice.
// It must outlast whatever has read that clock.
class SkippingClock final : private ClockShift {
 public:
  SkippingClock() {
    skipped_ = 0;
    inject_clock(this);
  }
  SkippingClock(const SkippingClock&) = delete;
  SkippingClock& operator=(const SkippingClock&) = delete;
  ~SkippingClock() override { inject_clock(nullptr); }

  static void skip(std::chrono::seconds time) { skipped_ += time.count(); }

 private:
  std::chrono::seconds wall() const override { return {}; }
  std::chrono::seconds steady() const override { return std::chrono::seconds(skipped_); }

  static inline std::atomic<std::int64_t> skipped_ = 0;
};

}  // namespace postern
