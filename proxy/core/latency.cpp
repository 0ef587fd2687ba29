#include "proxy/core/latency.hpp"

#include <algorithm>
#include <utility>

namespace postern {

void Histogram::observe(Clock::duration time) {
  const auto rounded = std::chrono::round<std::chrono::microseconds>(time).count();
  const auto us = static_cast<std::uint64_t>(std::max<std::int64_t>(rounded, 0));
  ++counts[static_cast<std::size_t>(std::ranges::lower_bound(bounds_us, us) - bounds_us.begin())];
  total_us += us;
}

void Histogram::add(const Histogram& other) {
  add_counts(counts, other.counts);
  total_us += other.total_us;
}

void Latencies::add(const Latencies& other) {
  decision.add(other.decision);
  lease.add(other.lease);
  lookup.add(other.lookup);
  connect.add(other.connect);
  handshake.add(other.handshake);
  reply.add(other.reply);
}

Latencies& latencies_of_thread() {
  thread_local Latencies latencies;
  return latencies;
}

void add_counts(std::vector<std::uint64_t>& counts, const std::vector<std::uint64_t>& more) {
  for (std::size_t at = 0; at < std::min(counts.size(), more.size()); ++at) counts[at] += more[at];
}

void Stopwatch::stop() {
  if (histogram_ != nullptr) std::exchange(histogram_, nullptr)->observe(Clock::now() - began_);
}

}  // namespace postern
