// What one session holds of the process's memory, descriptors and look-ups.
//
// A task belongs to the session in whose `Scope` it was started: the loop notes the current
// holdings when a task waits, and opens their scope when it goes on. So a buffer or a socket finds
// its session with no parameter, however deep in a stack of streams it is made.
#pragma once

#include <cstddef>
#include <utility>

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>

#include "proxy/core/limits.hpp"
#include "proxy/core/result.hpp"
#include "proxy/io/fair_shares.hpp"

namespace postern {

template <class T>
using SharedInThread = boost::intrusive_ref_counter<T, boost::thread_unsafe_counter>;

class Holdings : public SharedInThread<Holdings>, public Stake {
 public:
  // Shared, since a charge can outlive its session, as a look-up does.
  using Ref = boost::intrusive_ptr<Holdings>;
  static Ref open(std::size_t memory_limit) { return new Holdings(memory_limit); }
  void set_memory_limit(std::size_t limit) { memory_limit_ = limit; }

  // Makes these the current holdings for as long as it lives, which must not be across a wait.
  // What sessions share is made in the scope of none.
  class Scope {
   public:
    explicit Scope(Ref holdings)
        : holdings_(std::move(holdings)), before_(std::exchange(current_, holdings_.get())) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { current_ = before_; }

   private:
    Ref holdings_;
    Holdings* before_;
  };
  // Null in a task that is no session's.
  static Holdings* current() { return current_; }

  // Whether a new connection or request may start.
  Result<> check_memory() const;
  // Whether those that are open may read more. That takes a quarter more, so that it is the new
  // ones that are refused, and can be told why.
  Result<> check_reading() const {
    return held(Resource::memory) <= memory_limit_ + (memory_limit_ / 4) ? Result<>()
                                                                         : check_memory();
  }
  Result<> check_descriptors() const;
  // Why a session that is over its share of memory or descriptors gets no more, or loses some.
  Error excess_of(Resource resource) const;

 private:
  explicit Holdings(std::size_t memory_limit) : memory_limit_(memory_limit) {}

  static inline thread_local Holdings* current_ = nullptr;
  std::size_t memory_limit_;
};

// Counts toward one of the current session's holdings for as long as it lives.
template <Resource resource>
class Charge {
 public:
  Charge() = default;
  explicit Charge(std::size_t amount) : holdings_(Holdings::current()), amount_(amount) {
    count(static_cast<std::ptrdiff_t>(amount_));
  }
  Charge(Charge&& other) noexcept
      : holdings_(std::move(other.holdings_)), amount_(std::exchange(other.amount_, 0)) {}
  Charge& operator=(Charge other) noexcept {
    holdings_.swap(other.holdings_);
    std::swap(amount_, other.amount_);
    return *this;
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): only a rise rings a bell, which allocates
  ~Charge() { count(-static_cast<std::ptrdiff_t>(amount_)); }

  std::size_t amount() const { return amount_; }
  // Unlike a new charge in its place, this never counts both amounts at once.
  void resize(std::size_t amount) {
    if (!holdings_) {
      *this = Charge(amount);
      return;
    }
    count(static_cast<std::ptrdiff_t>(amount) - static_cast<std::ptrdiff_t>(amount_));
    amount_ = amount;
  }

 private:
  void count(std::ptrdiff_t change) {
    if (holdings_) {
      holdings_->add(resource, change);
    } else if (resource != Resource::memory && change != 0) {
      add_overhead(resource, change);
    }
  }

  Holdings::Ref holdings_;
  std::size_t amount_ = 0;
};

using MemoryCharge = Charge<Resource::memory>;
using TableCharge = Charge<Resource::tables>;

// One descriptor.
class DescriptorCharge {
 public:
  // For one that no session could be made to give up.
  void make_overhead() {
    const Holdings::Scope nobody(nullptr);
    charge_ = Charge<Resource::descriptors>(1);
  }

 private:
  Charge<Resource::descriptors> charge_{1};
};

// Whether a table of the current session may grow. A small one may, however large the others are.
inline bool has_table_room(std::size_t table_bytes) {
  return table_bytes < limits::least_table_share || Holdings::current() == nullptr ||
         Holdings::current()->may_take(Resource::tables);
}

}  // namespace postern
