#include "proxy/io/loop.hpp"

#include <poll.h>
#include <sys/ioctl.h>

#include <array>

#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/bind_allocator.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/basic_descriptor.hpp>
#include <boost/asio/post.hpp>

#include "proxy/core/ensure.hpp"

namespace postern {

namespace asio = boost::asio;

namespace {

using Executor = asio::io_context::executor_type;
using ErrorCode = boost::system::error_code;

// Passes of tasks and end-of-turn work before the sockets are looked at again.
constexpr int passes_per_turn = 16;
constexpr int handlers_per_turn = 1024;
constexpr std::chrono::milliseconds watch_retry_time{20};
constexpr std::chrono::milliseconds urgent_data_pause{200};

struct NapTraits {
  // An injected clock can jump, and nothing tells when.
  static Clock::duration to_wait_duration(Clock::duration left) {
    return has_injected_clock() ? std::min<Clock::duration>(left, std::chrono::milliseconds(5))
                                : left;
  }
};
using Timer = asio::basic_waitable_timer<Clock, NapTraits, Executor>;

// Asio keeps a handler in memory from this thread's cache, so a wait allocates nothing.
auto cached(auto handler) {
  return asio::bind_allocator(BlockAllocator<void>(), std::move(handler));
}

// Whatever is added meanwhile waits for the next pass.
template <class T>
void drain(detail::HookList<T>& list) {
  detail::HookList<T> batch;
  batch.swap(list);
  while (!batch.empty()) {
    T& item = batch.front();
    batch.pop_front();
    item.run();
  }
}

}  // namespace

// Asio's handlers only make tasks ready. A turn then runs them all, so that what they send and log
// is written once.
class Loop::State : public std::enable_shared_from_this<State> {
 public:
  void run_tasks() {
    for (int pass = 1; pass <= passes_per_turn && is_busy(); ++pass) {
      drain(ready);
      if (ready.empty() || pass == passes_per_turn) drain(end_of_turn);
    }
    drain(after_writes);
  }

  void gather_events() {
    for (int handled = 0; handled < handlers_per_turn; ++handled) {
      const bool is_idle = !is_busy() && !turned.has_waiters();
      if ((is_idle ? io.run_one() : io.poll_one()) == 0) break;
    }
    turned.notify();
  }

  asio::io_context io{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  Timer watch_retry{io};
  Clock::time_point watches_refused_until;
  detail::HookList<detail::Waiter> ready;
  detail::HookList<EndOfTurn> end_of_turn;
  detail::HookList<EndOfTurn> after_writes;
  Signal turned;

 private:
  bool is_busy() const { return !ready.empty() || !end_of_turn.empty(); }

  asio::executor_work_guard<Executor> never_out_of_work_{io.get_executor()};
};

namespace {

thread_local Loop::State* current_loop = nullptr;

Loop::State& loop() {
  ensure(current_loop != nullptr, "this thread has a loop");
  return *current_loop;
}

}  // namespace

Loop::Loop() : state_(std::make_shared<State>()) {
  ensure(current_loop == nullptr, "a thread has one loop");
  current_loop = state_.get();
}

Loop::~Loop() {
  current_loop = nullptr;
}

void Loop::run_until(const std::function<bool()>& done) {
  for (state_->run_tasks(); !done(); state_->run_tasks()) state_->gather_events();
}

void detail::Waiter::run() {
  const Holdings::Scope scope(holdings);
  task.resume();
}

void Signal::notify() {
  if (!waiters_.empty()) loop().ready.splice(loop().ready.end(), waiters_);
}

void EndOfTurn::schedule() {
  if (!is_linked()) loop().end_of_turn.push_back(*this);
}

void EndOfTurn::schedule_after_writes() {
  if (!is_linked()) loop().after_writes.push_back(*this);
}

void EndOfTurn::run() {
  const Holdings::Scope scope(holdings_);
  work_();
}

// Asio's handlers share this, since they can run after the watch has gone. A wait that has begun
// stays with Asio when its task is cancelled, and serves the next task.
class Watch::Waits : public SharedInThread<Waits> {
 public:
  struct Descriptor : asio::posix::basic_descriptor<Executor> {
    using basic_descriptor::basic_descriptor;
  };

  Signal& wait(int fd, Descriptor::wait_type type) {
    Wait& wait = waits_.at(type);
    if (std::exchange(wait.has_begun, true)) return wait.ended;
    auto end = cached([self = boost::intrusive_ptr(this), &wait](ErrorCode /*error*/) {
      wait.has_begun = false;
      wait.ended.notify();
    });
    if (is_registered(fd)) {
      descriptor_.async_wait(type, std::move(end));
    } else {
      Timer& retry = loop().watch_retry;
      if (retry.expiry() <= Clock::now()) retry.expires_after(watch_retry_time);
      retry.async_wait(std::move(end));
    }
    return wait.ended;
  }

  void give_up() {
    descriptor_.release();
    for (Wait& wait : waits_) wait.ended.notify();
  }

 private:
  // Nothing tells when the kernel has room for a watch again, so those it refused poll. They ask it
  // seldom, since Asio keeps some memory for each refusal until the loop ends.
  bool is_registered(int fd) {
    if (descriptor_.is_open()) return true;
    if (Clock::now() < loop().watches_refused_until) return false;
    if (ErrorCode refused; !descriptor_.assign(fd, refused)) return true;
    loop().watches_refused_until = Clock::now() + std::chrono::seconds(1);
    return false;
  }

  struct Wait {
    Signal ended;
    bool has_begun = false;
  };
  Descriptor descriptor_{loop().io};
  std::array<Wait, 3> waits_;
};

Watch::Watch(int fd) : fd_(fd) {
  int on = 1;
  ::ioctl(fd, FIONBIO, &on);
}

Watch::~Watch() {
  if (waits_) waits_->give_up();
}

Watch::Waits& Watch::waits() {
  if (!waits_) waits_ = new Waits;
  return *waits_;
}

Signal& Watch::readable() {
  return waits().wait(fd_, Waits::Descriptor::wait_read);
}

Signal& Watch::writable() {
  return waits().wait(fd_, Waits::Descriptor::wait_write);
}

Task<> Watch::failed() {
  while (true) {
    co_await waits().wait(fd_, Waits::Descriptor::wait_error);
    if (pollfd state{.fd = fd_}; ::poll(&state, 1, 0) > 0) break;
    // Urgent data ends that wait too, again and again while it lies unread.
    co_await sleep_for(urgent_data_pause);
  }
  co_await next_turn();  // a task that reads or writes goes first, since it learns the cause
}

Task<> sleep_until(Clock::time_point time) {
  // The handler owns the signal, since it also runs after this task is cancelled.
  struct Rung : std::suspend_always {
    void await_suspend(std::coroutine_handle<> task) {
      Signal signal;
      signal.add(waiter, task);
      timer.async_wait(
          cached([signal = std::move(signal)](ErrorCode /*error*/) mutable { signal.notify(); }));
    }
    Timer timer{loop().io};
    detail::Waiter waiter;
  } rung;
  rung.timer.expires_at(time);
  co_await rung;
}

Task<> sleep_for(Clock::duration time) {
  return sleep_until(Clock::now() + time);
}

Task<> next_turn() {
  co_await loop().turned;
}

Task<> forever() {
  co_await std::suspend_always();
}

Bell::Bell() : loop_(loop().weak_from_this()) {}

void Bell::ring() const {
  const auto there = loop_.lock();
  if (!there) return;
  asio::post(there->io, [state = state_] {
    state->has_rung = true;
    state->rings.notify();
  });
}

Task<> Bell::rung() const {
  while (!state_->has_rung) co_await state_->rings;
}

void Jobs::spawn(Task<> task) {
  const auto slot = running_.emplace(running_.end());
  slot->emplace(run(std::move(task), slot)).start();
}

Task<> Jobs::run(Task<> task, Slots::iterator slot) {
  struct Later : std::suspend_always {
    void await_suspend(std::coroutine_handle<> self) {
      Signal now;
      now.add(waiter, self);
      now.notify();
    }
    detail::Waiter waiter;
  } later;
  {
    Task<> owned = std::move(task);
    co_await later;
    co_await owned;
  }
  // A coroutine can't destroy its own frame.
  finished_.splice(finished_.end(), running_, slot);
  sweep_.schedule();
  if (running_.empty()) emptied_.notify();
}

void Jobs::cancel() {
  // A task's destructors may spawn others.
  while (!running_.empty()) {
    Slots doomed;
    doomed.swap(running_);
  }
  emptied_.notify();
}

void Jobs::cancel_newest() {
  if (running_.empty()) return;
  {
    Slots doomed;
    doomed.splice(doomed.end(), running_, std::prev(running_.end()));
  }
  if (running_.empty()) emptied_.notify();
}

Task<> Jobs::join() {
  while (!running_.empty()) co_await emptied_;
}

}  // namespace postern
