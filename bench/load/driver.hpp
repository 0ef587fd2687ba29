// Keeps the plan's number of requests in flight, on connections that last from run to run.
#pragma once

#include <deque>
#include <optional>

#include "connection.hpp"

namespace postern::load {

class Driver {
 public:
  explicit Driver(const Plan& plan);

  // Starts requests until either limit is reached, waits for them all, and gives each one's time.
  std::vector<Clock::duration> run(Clock::duration time, std::size_t requests);

 private:
  void start(std::size_t slot);
  void poll();

  const Plan& plan_;
  TlsContext tls_;
  Descriptor poller_;
  std::vector<std::optional<Connection>> slots_;
  std::deque<std::size_t> free_;  // a slot is here once for each stream that it has room for
  std::vector<std::size_t> finished_;
  std::vector<Clock::duration> times_;
  std::size_t started_ = 0;
};

}  // namespace postern::load
