// One Asio event loop per thread, and the things that a task can wait for. A task is only ever
// resumed from the top of the loop, never from inside the call that woke it.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>

#include <boost/intrusive/list.hpp>

#include "proxy/core/time.hpp"
#include "proxy/io/holdings.hpp"
#include "proxy/io/task.hpp"

namespace postern {

namespace detail {

using Unlinking = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;
using ListHook = boost::intrusive::list_base_hook<Unlinking>;
template <class T>
using HookList = boost::intrusive::list<T, boost::intrusive::constant_time_size<false>>;

struct Waiter : ListHook {
  void run();
  std::coroutine_handle<> task;
  Holdings::Ref holdings = Holdings::current();
};

}  // namespace detail

// Wakes the tasks that are waiting at that moment, like a condition variable:
// `while (!ready) co_await changed;`. Those still waiting when it is destroyed never wake.
class Signal {
 public:
  void notify();
  bool has_waiters() const { return !waiters_.empty(); }
  void add(detail::Waiter& waiter, std::coroutine_handle<> task) {
    waiter.task = task;
    waiters_.push_back(waiter);
  }

  auto operator co_await() {
    struct Awaiter : std::suspend_always {
      explicit Awaiter(Signal& awaited) : signal(awaited) {}
      void await_suspend(std::coroutine_handle<> task) { signal.add(waiter, task); }
      Signal& signal;
      detail::Waiter waiter;
    };
    return Awaiter(*this);
  }

 private:
  detail::HookList<detail::Waiter> waiters_;
};

// Work put off until every ready task has run, so that it is done once for all of them.
class EndOfTurn : public detail::ListHook {
 public:
  explicit EndOfTurn(std::function<void()> work) : work_(std::move(work)) {}
  void schedule();
  // Later still, once what the turn sends has been written.
  void schedule_after_writes();
  void run();

 private:
  std::function<void()> work_;
  Holdings::Ref holdings_ = Holdings::current();
};

// Tells when a descriptor is ready. It makes the descriptor non-blocking, does not own it, and must
// be destroyed before that is closed. A wait may end without cause, so try again in a loop. What
// can't be polled, such as a regular file, is always ready.
class Watch {
 public:
  explicit Watch(int fd);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  Signal& readable();
  Signal& writable();
  // Finishes at an error, or a hang-up in both directions.
  Task<> failed();
  void make_overhead() { charge_.make_overhead(); }

 private:
  class Waits;
  Waits& waits();

  boost::intrusive_ptr<Waits> waits_;  // from the first wait on
  DescriptorCharge charge_;
  int fd_;
};

Task<> sleep_until(Clock::time_point time);
Task<> sleep_for(Clock::duration time);
// Lets every other connection have its turn.
Task<> next_turn();
Task<> forever();

// The task's result, or nothing if it takes longer than `limit`.
template <class T>
auto within(Clock::duration limit, Task<T> task) {
  return unless(std::move(task), sleep_for(limit));
}

// Tasks that run on their own until they finish, or until they are cancelled with their owner.
class Jobs {
 public:
  Jobs() = default;
  Jobs(const Jobs&) = delete;
  Jobs& operator=(const Jobs&) = delete;
  ~Jobs() { cancel(); }

  // The task starts later in this turn.
  void spawn(Task<> task);
  // Not to be called from one of these tasks.
  void cancel();
  void cancel_newest();
  std::size_t size() const { return running_.size(); }
  Task<> join();

 private:
  using Slots = std::list<std::optional<Task<>>>;
  Task<> run(Task<> task, Slots::iterator slot);

  Slots running_;
  Slots finished_;
  Signal emptied_;
  EndOfTurn sweep_{[this] { finished_.clear(); }};
};

class Loop {
 public:
  // Becomes the loop of this thread. Everything that waits on it must be destroyed before it.
  Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop();

  template <class T>
  T run(Task<T> task) {
    task.start();
    run_until([&task] { return task.done(); });
    return task.await_resume();
  }

  class State;

 private:
  void run_until(const std::function<bool()>& done);
  std::shared_ptr<State> state_;
};

// Lets another thread wake the tasks of this one. Copies are the same bell.
class Bell {
 public:
  Bell();
  // From any thread, even after the loop has gone.
  void ring() const;
  Task<> rung() const;

 private:
  struct State {
    Signal rings;
    bool has_rung = false;
  };
  std::weak_ptr<Loop::State> loop_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace postern
