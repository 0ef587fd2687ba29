// One event loop per thread, and the things that a task can wait for. A task is only ever resumed
// from the top of the loop, never from inside the call that woke it.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>

#include <boost/intrusive/list.hpp>

#include "proxy/io/holdings.hpp"
#include "proxy/io/task.hpp"

namespace postern {

using Clock = std::chrono::steady_clock;

namespace detail {

using Unlinking = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;
using ListHook = boost::intrusive::list_base_hook<Unlinking>;
template <class T>
using HookList = boost::intrusive::list<T, boost::intrusive::constant_time_size<false>>;

struct Waiter : ListHook {
  std::coroutine_handle<> task;
  Holdings* holdings = current_holdings;
};

}  // namespace detail

// Wakes the tasks that are waiting at that moment, like a condition variable:
// `while (!ready) co_await changed;`. Those still waiting when it is destroyed never wake.
class Signal {
 public:
  void notify();
  bool has_waiters() const { return !waiters_.empty(); }

  auto operator co_await() {
    struct Awaiter : std::suspend_always {
      explicit Awaiter(Signal& awaited) : signal(awaited) {}
      void await_suspend(std::coroutine_handle<> task) {
        waiter.task = task;
        signal.waiters_.push_back(waiter);
      }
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

 private:
  friend class Loop;
  std::function<void()> work_;
  Holdings* holdings_ = current_holdings;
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
  Signal& failed();  // an error, or a hang-up in both directions

  // False if the loop saw in this turn that nothing waits to be read, not even an end.
  bool may_be_readable() const;
  // A read has taken all the bytes that there were.
  void note_drained() { unread_ = false; }

 private:
  friend class Loop;
  Signal& wait_for(std::uint32_t events, Signal& signal);
  bool ask_for(std::uint32_t events);
  void report(std::uint32_t events);

  Signal readable_;
  Signal writable_;
  Signal failed_;
  DescriptorCharge charge_;
  int fd_;
  std::uint32_t asked_ = 0;  // of the kernel; none: it is not in the loop's set
  bool unread_ = true;
  bool ended_ = false;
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
  void poll(bool wait);
  std::unique_ptr<State> state_;
};

}  // namespace postern
