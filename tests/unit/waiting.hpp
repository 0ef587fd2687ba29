#pragma once

#include "catch.hpp"
#include "proxy/io/loop.hpp"

namespace postern {

// Runs the loop until the condition holds. Only a failing test waits for long.
inline void run_until(Loop& loop, const std::function<bool()>& condition) {
  for (int turn = 0; turn < 30'000 && !condition(); ++turn) {
    loop.run(sleep_for(std::chrono::milliseconds(1)));
  }
  REQUIRE(condition());
}

}  // namespace postern
