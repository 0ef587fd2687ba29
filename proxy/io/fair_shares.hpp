// How the sessions of all worker threads divide what the process has.
//
// The room is a resource's bound less its overhead. While sessions hold under three quarters of it,
// each takes what it likes. Past that there is a share: the level at which they would hold three
// quarters if none had more. Only those below it get more. Past seven eighths there is a shortage,
// and those above it are cut back toward it, until the sum is three quarters again.
//
// A charge writes only to memory of its own thread, which tells the others once its count has
// drifted by a thousandth of the bound.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#include "proxy/io/task.hpp"

namespace postern {

enum class Resource : std::uint8_t {
  memory,  // that closing a connection gives back
  descriptors,
  lookups,  // that the resolver has not finished
  tables,   // memory that stays until its session ends, and so is overhead to `memory`
};
inline constexpr std::size_t resource_count = 4;

namespace detail {

// What one thread's sessions hold of one resource.
struct ThreadTally {
  std::ptrdiff_t told = 0;
  std::ptrdiff_t drift = 0;
  std::ptrdiff_t most_drift = 0;
};
inline thread_local constinit std::array<ThreadTally, resource_count> thread_tallies{};

void tell_other_threads(Resource resource);

}  // namespace detail

// What one session holds. Only its own thread changes it.
class Stake {
 public:
  Stake();
  Stake(const Stake&) = delete;
  Stake& operator=(const Stake&) = delete;
  ~Stake();

  std::size_t held(Resource resource) const {
    return held_[std::to_underlying(resource)].load(std::memory_order_relaxed);
  }
  void add(Resource resource, std::ptrdiff_t change) {
    held_[std::to_underlying(resource)].store(held(resource) + static_cast<std::size_t>(change),
                                              std::memory_order_relaxed);
    auto& tally = detail::thread_tallies[std::to_underlying(resource)];
    tally.drift += change;
    if (tally.drift > tally.most_drift || -tally.drift > tally.most_drift) {
      detail::tell_other_threads(resource);
    }
  }

  bool may_take(Resource resource) const;
  // Waits while others have taken all of it and are yet to be cut back, so that a session that is
  // below its share is not refused in their place.
  Task<> await_relief(Resource resource) const;
  // In a shortage. What is within the least share goes only when there is no room at all.
  bool must_give_up(Resource resource, std::size_t share) const;
  // How much it may read at a time. That is little in a shortage, since a read grows many times
  // over on its way through HTTP/2's streams, and nothing while all the memory is taken.
  std::size_t readable_bytes() const;

 private:
  std::array<std::atomic<std::size_t>, resource_count> held_{};
};

// For what is no session's.
void add_overhead(Resource resource, std::ptrdiff_t change);

// There is none until it is set. Each thread that has sessions must make the same call.
void set_bound(Resource resource, std::size_t bound);
std::size_t bound_of(Resource resource);
// Overhead is counted once for the process, so these two are apart.
std::size_t held_on_this_thread(Resource resource);
std::size_t overhead_of(Resource resource);

// Runs until it is cancelled. At each shortage, on whichever thread it arose, `cut_back` is to take
// from this thread's sessions what they hold beyond the share that it is given. `tidy` goes
// first, and frees what nobody would miss.
using Relief = std::function<void(std::size_t share)>;
Task<> relieve_shortages(Resource resource, Relief cut_back, Relief tidy = nullptr);

}  // namespace postern
