#include "proxy/io/fair_shares.hpp"

#include <malloc.h>

#include <algorithm>
#include <limits>
#include <mutex>
#include <unordered_set>
#include <vector>

#include "proxy/core/limits.hpp"
#include "proxy/io/loop.hpp"

namespace postern {
namespace {

constexpr std::size_t unbounded = std::numeric_limits<std::ptrdiff_t>::max();
constexpr std::size_t drifts_in_a_bound = 1024;
constexpr std::chrono::milliseconds share_life{5};
constexpr std::chrono::milliseconds relief_pause{10};
constexpr int most_relief_pauses = 100;  // in case the worker that must cut is stuck

// Enough for a request, which a session gets however small the shares are.
constexpr std::array<std::size_t, resource_count> least_shares{
    limits::least_memory_share, limits::least_descriptor_share, limits::least_lookup_share,
    limits::least_table_share};

std::size_t count_in(const std::atomic<std::ptrdiff_t>& counter) {
  return static_cast<std::size_t>(std::max<std::ptrdiff_t>(counter.load(), 0));
}

// On cache lines of its own, so that a change of one costs the readers of another nothing.
struct alignas(64) Supply {
  std::atomic<std::size_t> bound = unbounded;
  std::atomic<std::ptrdiff_t> held = 0;
  std::atomic<std::ptrdiff_t> overhead = 0;
  std::atomic<bool> is_watched = false;
  std::vector<const Bell*> watchers;  // under `stakes_mutex`
};

constinit std::array<Supply, resource_count> supplies;
constinit std::mutex stakes_mutex;

std::unordered_set<const Stake*>& all_stakes() {
  static std::unordered_set<const Stake*> stakes;
  return stakes;
}

Supply& supply_of(Resource resource) {
  return supplies.at(std::to_underlying(resource));
}

struct Fill {
  explicit Fill(Resource resource) : held(count_in(supply_of(resource).held)) {
    const auto bound = bound_of(resource);
    auto overhead = overhead_of(resource);
    if (resource == Resource::memory) {
      overhead += overhead_of(Resource::tables) + count_in(supply_of(Resource::tables).held);
    }
    room = std::max(bound - std::min(bound, overhead), bound / 8);
  }
  std::size_t target() const { return room - (room / 4); }
  bool is_short() const { return held > room - (room / 8); }

  std::size_t held;
  std::size_t room = 0;
};

std::size_t find_share(Resource resource, std::size_t target) {
  std::vector<std::size_t> amounts;
  {
    const std::scoped_lock lock(stakes_mutex);
    amounts.reserve(all_stakes().size());
    for (const Stake* stake : all_stakes()) {
      if (const auto held = stake->held(resource); held != 0) amounts.push_back(held);
    }
  }
  std::ranges::sort(amounts);
  for (std::size_t at = 0; at < amounts.size(); ++at) {
    const auto level = target / (amounts.size() - at);
    if (amounts[at] >= level) return level;
    target -= amounts[at];
  }
  return unbounded;
}

// Finding it visits every session, which a flood must not bring about for each connection.
std::size_t recent_share(Resource resource, const Fill& fill) {
  struct Found {
    std::size_t share = 0;
    std::size_t held = 0;
    std::size_t room = 0;
    std::chrono::steady_clock::time_point time;
  };
  thread_local std::array<Found, resource_count> all_found;
  Found& found = all_found.at(std::to_underlying(resource));
  const auto now = std::chrono::steady_clock::now();
  const auto apart = [](std::size_t one, std::size_t other) {
    return std::max(one, other) - std::min(one, other);
  };
  if (now > found.time + share_life ||
      apart(fill.held, found.held) + apart(fill.room, found.room) > fill.room / 256) {
    found = {find_share(resource, fill.target()), fill.held, fill.room, now};
  }
  return found.share;
}

void report_any_shortage(Resource resource) {
  if (resource == Resource::tables) resource = Resource::memory;
  Supply& supply = supply_of(resource);
  if (!supply.is_watched || !Fill(resource).is_short()) return;
  const std::scoped_lock lock(stakes_mutex);
  supply.is_watched = false;
  for (const Bell* bell : std::exchange(supply.watchers, {})) bell->ring();
}

class ShortageWatch {
 public:
  explicit ShortageWatch(Resource resource) : supply_(supply_of(resource)) {
    const std::scoped_lock lock(stakes_mutex);
    supply_.watchers.push_back(&bell_);
    supply_.is_watched = true;
  }
  ShortageWatch(const ShortageWatch&) = delete;
  ShortageWatch& operator=(const ShortageWatch&) = delete;
  ~ShortageWatch() {
    const std::scoped_lock lock(stakes_mutex);
    std::erase(supply_.watchers, &bell_);
  }

  Task<> reported() const { return bell_.rung(); }

 private:
  Supply& supply_;
  Bell bell_;
};

// Malloc keeps what a thread frees for that thread, so the resident size follows the sum of the
// threads' peaks. When that nears the bound and much of it is free, the kernel gets it back.
void follow_peak(std::ptrdiff_t before, std::ptrdiff_t after) {
  static constinit std::atomic<std::ptrdiff_t> sum_of_peaks = 0;
  static constinit std::atomic<std::uint64_t> trims = 0;
  thread_local constinit std::uint64_t trims_seen = 0;
  thread_local constinit std::ptrdiff_t peak = 0;
  if (const auto now = trims.load(); std::exchange(trims_seen, now) != now) peak = before;
  if (after <= peak) return;
  sum_of_peaks += after - std::exchange(peak, after);
  const Fill fill(Resource::memory);
  if (count_in(sum_of_peaks) < std::max(fill.target(), fill.held + (fill.room / 8))) return;
  sum_of_peaks = static_cast<std::ptrdiff_t>(fill.held);
  ++trims;
  ::malloc_trim(0);
}

}  // namespace

void detail::tell_other_threads(Resource resource) {
  ThreadTally& tally = thread_tallies.at(std::to_underlying(resource));
  const auto change = std::exchange(tally.drift, 0);
  tally.told += change;
  tally.most_drift = static_cast<std::ptrdiff_t>(bound_of(resource) / drifts_in_a_bound);
  supply_of(resource).held += change;
  if (resource == Resource::memory) follow_peak(tally.told - change, tally.told);
  if (change > 0) report_any_shortage(resource);
}

Stake::Stake() {
  const std::scoped_lock lock(stakes_mutex);
  all_stakes().insert(this);
}

Stake::~Stake() {
  const std::scoped_lock lock(stakes_mutex);
  all_stakes().erase(this);
}

bool Stake::may_take(Resource resource) const {
  const auto own = held(resource);
  if (own < least_shares.at(std::to_underlying(resource))) return true;
  const Fill fill(resource);
  if (fill.held >= fill.room) return false;
  // A table can't be cut back, so it must leave room from the start.
  if (resource == Resource::tables) return own < (fill.room - fill.held) / 4;
  return fill.held < fill.target() || own < recent_share(resource, fill);
}

Task<> Stake::await_relief(Resource resource) const {
  for (int pauses = 0; pauses < most_relief_pauses; ++pauses) {
    if (may_take(resource) || held(resource) >= recent_share(resource, Fill(resource))) break;
    co_await sleep_for(relief_pause);
  }
}

bool Stake::must_give_up(Resource resource, std::size_t share) const {
  const auto own = held(resource);
  if (own <= share) return false;
  detail::tell_other_threads(resource);
  const Fill fill(resource);
  const bool is_quiet = own <= least_shares.at(std::to_underlying(resource));
  return fill.held > (is_quiet ? fill.room : fill.target());
}

std::size_t Stake::readable_bytes() const {
  const Fill fill(Resource::memory);
  if (!fill.is_short()) return limits::read_bytes;
  const bool must_wait =
      fill.held >= fill.room && held(Resource::memory) >= limits::least_memory_share;
  return must_wait ? 0 : limits::short_read_bytes;
}

void add_overhead(Resource resource, std::ptrdiff_t change) {
  supply_of(resource).overhead += change;
  if (change > 0) report_any_shortage(resource);
}

void set_bound(Resource resource, std::size_t bound) {
  supply_of(resource).bound = std::min(bound, unbounded);
  detail::tell_other_threads(resource);
  report_any_shortage(resource);
}

std::size_t bound_of(Resource resource) {
  return supply_of(resource).bound;
}

std::size_t held_on_this_thread(Resource resource) {
  const auto& tally = detail::thread_tallies.at(std::to_underlying(resource));
  return static_cast<std::size_t>(tally.told + tally.drift);
}

std::size_t overhead_of(Resource resource) {
  return count_in(supply_of(resource).overhead);
}

Task<> relieve_shortages(Resource resource, Relief cut_back, Relief tidy) {
  while (true) {
    {
      const ShortageWatch watch(resource);
      report_any_shortage(resource);
      co_await watch.reported();
    }
    const auto held_before = held_on_this_thread(resource);
    if (tidy) {
      tidy(find_share(resource, Fill(resource).target()));
      // An HTTP/2 connection ends at the end of this turn, and is freed in the next.
      co_await next_turn();
      co_await next_turn();
    }
    // Even if another thread has ended the shortage, since the heaviest may be on this one.
    cut_back(find_share(resource, Fill(resource).target()));
    detail::tell_other_threads(resource);
    const bool gave_up_any = held_on_this_thread(resource) < held_before;
    co_await sleep_for(relief_pause);
    // What was cut lies scattered, so a flood's next blocks would take new pages beside it.
    if (resource == Resource::memory && gave_up_any) ::malloc_trim(0);
  }
}

}  // namespace postern
