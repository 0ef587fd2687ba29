// Waiting for a time of day.
#pragma once

#include <algorithm>

#include "proxy/core/time.hpp"
#include "proxy/io/loop.hpp"

namespace postern {

// The wall clock runs on while the host sleeps, and the loop's does not.
inline Task<> wall_time_reached(WallTime time) {
  constexpr std::chrono::milliseconds longest_nap{5000};
  while (wall_now() < time) co_await sleep_for(std::min(time - wall_now(), longest_nap));
}

}  // namespace postern
