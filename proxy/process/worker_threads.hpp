#pragma once

#include <list>
#include <thread>

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

// Its loop's three, its audit file and directory, and the copy of its channel.
inline constexpr std::size_t descriptors_of_a_worker = 6;

// The proxy's threads after the first. Destroying this waits for them.
class WorkerThreads {
 public:
  // It must return once nothing more can be read from `supervisor`.
  using Work = void (*)(UniqueFd supervisor, UniqueFd broker);

  Result<> start(Work work, UniqueFd supervisor, UniqueFd broker);
  void tell_to_stop();

 private:
  struct Running {
    UniqueFd supervisor;  // a copy, since the thread closes its own
    std::jthread thread;
  };
  std::list<Running> running_;
};

}  // namespace postern
