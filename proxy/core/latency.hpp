// How long the steps of a flow take. Each thread has its own figures, so noting one takes no lock.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include <boost/describe/class.hpp>

#include "proxy/core/time.hpp"

namespace postern {

struct Histogram {
  static constexpr auto bounds_us = std::to_array<std::uint64_t>(
      {100, 250, 500, 1'000, 2'500, 5'000, 10'000, 25'000, 50'000, 100'000, 250'000, 500'000,
       1'000'000, 2'500'000, 5'000'000, 10'000'000, 30'000'000, 60'000'000});

  void observe(Clock::duration time);
  void add(const Histogram& other);

  // Up to each bound and above the one before it, and then above the last.
  std::vector<std::uint64_t> counts = std::vector<std::uint64_t>(bounds_us.size() + 1);
  std::uint64_t total_us = 0;
};
BOOST_DESCRIBE_STRUCT(Histogram, (), (counts, total_us))

struct Latencies {
  void add(const Latencies& other);

  Histogram decision;
  Histogram lease;
  Histogram lookup;
  Histogram connect;
  Histogram handshake;
  Histogram reply;
};
BOOST_DESCRIBE_STRUCT(Latencies, (), (decision, lease, lookup, connect, handshake, reply))

Latencies& latencies_of_thread();

// Adds each of `more` to its like in `counts`. Those that have none there are ignored.
void add_counts(std::vector<std::uint64_t>& counts, const std::vector<std::uint64_t>& more);

// A step that fails or is cancelled counts too, or an origin that hangs would never show.
class Stopwatch {
 public:
  explicit Stopwatch(Histogram Latencies::* step) : histogram_(&(latencies_of_thread().*step)) {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() { stop(); }

  void stop();

 private:
  Histogram* histogram_;
  Clock::time_point began_ = Clock::now();
};

}  // namespace postern
