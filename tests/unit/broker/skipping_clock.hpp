#pragma once

#include <chrono>

namespace postern {

// While one exists, the steady clock of every thread can skip ahead, and event loops soon notice.
// It must outlast whatever has read that clock.
class SkippingClock {
 public:
  SkippingClock();
  SkippingClock(const SkippingClock&) = delete;
  SkippingClock& operator=(const SkippingClock&) = delete;
  ~SkippingClock();

  static void skip(std::chrono::seconds time);
};

}  // namespace postern
