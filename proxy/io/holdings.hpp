// What one session holds of the process's memory and descriptors.
//
// A task belongs to the session in whose `Scope` it was started: the loop notes the current
// holdings when a task waits, and opens their scope when it goes on. So a buffer or a socket finds
// its session with no parameter, however deep in a stack of streams it is made.
#pragma once

#include <cstddef>
#include <utility>

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>

#include "proxy/core/result.hpp"

namespace postern {

template <class T>
using SharedInThread = boost::intrusive_ref_counter<T, boost::thread_unsafe_counter>;

class Holdings : public SharedInThread<Holdings> {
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
    return bytes <= memory_limit_ + (memory_limit_ / 4) ? Result<>() : check_memory();
  }
  // A session may hold three times as many as are free, so it always leaves some to the others.
  Result<> check_descriptors() const;

  std::size_t bytes = 0;
  std::size_t descriptors = 0;
  std::size_t lookups = 0;  // that the resolver has not finished

 private:
  explicit Holdings(std::size_t memory_limit) : memory_limit_(memory_limit) {}

  static inline thread_local Holdings* current_ = nullptr;
  std::size_t memory_limit_;
};

// Counts toward one of the current session's holdings for as long as it lives.
template <std::size_t Holdings::* kind>
class Charge {
 public:
  Charge() = default;
  explicit Charge(std::size_t amount) : holdings_(Holdings::current()), amount_(amount) {
    if (holdings_) (*holdings_).*kind += amount_;
  }
  Charge(Charge&& other) noexcept = default;
  Charge& operator=(Charge other) noexcept {
    holdings_.swap(other.holdings_);
    std::swap(amount_, other.amount_);
    return *this;
  }
  ~Charge() {
    if (holdings_) (*holdings_).*kind -= amount_;
  }

 private:
  Holdings::Ref holdings_;
  std::size_t amount_ = 0;
};

using MemoryCharge = Charge<&Holdings::bytes>;

// One descriptor, which also counts toward the process's total.
class DescriptorCharge {
 public:
  DescriptorCharge();
  DescriptorCharge(const DescriptorCharge&) = delete;
  DescriptorCharge& operator=(const DescriptorCharge&) = delete;
  ~DescriptorCharge();

 private:
  Charge<&Holdings::descriptors> charge_{1};
};

}  // namespace postern
