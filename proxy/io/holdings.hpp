// What one session holds of the process's memory and descriptors.
//
// A task belongs to the session that started it: the loop notes `current_holdings` when a task
// waits, and restores it when the task goes on. So a buffer or a socket finds its session with no
// parameter, however deep in a stack of streams it is made.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "proxy/core/result.hpp"

namespace postern {

class Holdings {
 public:
  struct Retire {
    void operator()(Holdings* holdings) const { holdings->in_use_ = false; }
  };
  // It stays in place for the thread's life, since a task that sessions share may outlive the one
  // that started it.
  static std::unique_ptr<Holdings, Retire> open(std::size_t memory_limit);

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
  std::size_t memory_limit_ = 0;
  bool in_use_ = false;
};

// Null in a task that is no session's.
inline thread_local Holdings* current_holdings = nullptr;

// Makes these the current holdings for as long as it lives, which must not be across a wait.
class OnBehalfOf {
 public:
  explicit OnBehalfOf(Holdings* holdings) : before_(std::exchange(current_holdings, holdings)) {}
  OnBehalfOf(const OnBehalfOf&) = delete;
  OnBehalfOf& operator=(const OnBehalfOf&) = delete;
  ~OnBehalfOf() { current_holdings = before_; }

 private:
  Holdings* before_;
};

// Counts toward one of the current session's holdings for as long as it lives.
class Charge {
 public:
  Charge() = default;
  Charge(std::size_t Holdings::* kind, std::size_t amount)
      : total_(current_holdings != nullptr ? &(current_holdings->*kind) : nullptr),
        amount_(amount) {
    if (total_ != nullptr) *total_ += amount_;
  }
  Charge(Charge&& other) noexcept
      : total_(std::exchange(other.total_, nullptr)), amount_(other.amount_) {}
  Charge& operator=(Charge other) noexcept {
    std::swap(total_, other.total_);
    std::swap(amount_, other.amount_);
    return *this;
  }
  ~Charge() {
    if (total_ != nullptr) *total_ -= amount_;
  }

 private:
  std::size_t* total_ = nullptr;
  std::size_t amount_ = 0;
};

// One descriptor, which also counts toward the process's total.
class DescriptorCharge {
 public:
  DescriptorCharge();
  DescriptorCharge(const DescriptorCharge&) = delete;
  DescriptorCharge& operator=(const DescriptorCharge&) = delete;
  ~DescriptorCharge();

 private:
  Charge charge_{&Holdings::descriptors, 1};
};

}  // namespace postern
