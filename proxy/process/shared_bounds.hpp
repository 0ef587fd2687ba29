// One worker's part in keeping all sessions together within the process's bounds.
#pragma once

#include "proxy/process/drain.hpp"

namespace postern {

class SharedBounds {
 public:
  explicit SharedBounds(LiveSessions& sessions);

  // With no `memory`, only descriptors and look-ups have a bound.
  static void set(std::optional<std::uint64_t> memory);

 private:
  Jobs relief_;
};

}  // namespace postern
