// The only file that sees Asio, which is slow to compile.
#include "proxy/net/loop.hpp"

#include <array>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/intrusive/set.hpp>

#include "proxy/core/ensure.hpp"

namespace postern {

namespace asio = boost::asio;
namespace intrusive = boost::intrusive;

namespace {

struct Alarm : intrusive::set_base_hook<detail::Unlinking> {
  bool operator<(const Alarm& other) const { return time < other.time; }
  Clock::time_point time;
  Signal rung;
};

// Passes of tasks and end-of-turn work before the sockets are looked at again.
constexpr int passes_per_turn = 16;

}  // namespace

class Loop::State {
 public:
  // Most alarms are cancelled long before they ring, so the kernel's timer is only ever moved
  // forward by ringing.
  void set_timer() {
    if (alarms.empty() || alarms.begin()->time >= timer_set_for_) return;
    timer_set_for_ = alarms.begin()->time;
    timer_.expires_at(timer_set_for_);
    timer_.async_wait([this](boost::system::error_code error) {
      if (!error) ring();
    });
  }

  asio::io_context io{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE};
  detail::HookList<detail::Waiter> ready;
  detail::HookList<EndOfTurn> end_of_turn;
  intrusive::multiset<Alarm, intrusive::constant_time_size<false>> alarms;
  Signal turned;
  bool wants_turn = false;

 private:
  void ring() {
    timer_set_for_ = Clock::time_point::max();
    for (const auto now = Clock::now(); !alarms.empty() && alarms.begin()->time <= now;) {
      alarms.begin()->rung.notify();
      alarms.erase(alarms.begin());
    }
  }

  asio::executor_work_guard<asio::io_context::executor_type> keep_running_{io.get_executor()};
  asio::steady_timer timer_{io};
  Clock::time_point timer_set_for_ = Clock::time_point::max();
};

namespace {

thread_local Loop::State* current_loop = nullptr;

Loop::State& loop() {
  ensure(current_loop != nullptr, "this thread has a loop");
  return *current_loop;
}

// Whatever is added meanwhile waits for the next pass.
template <class T>
void drain(detail::HookList<T>& list, auto run) {
  detail::HookList<T> batch;
  batch.swap(list);
  while (!batch.empty()) {
    T& item = batch.front();
    batch.pop_front();
    run(item);
  }
}

}  // namespace

Loop::Loop() : state_(std::make_unique<State>()) {
  ensure(current_loop == nullptr, "a thread has one loop");
  current_loop = state_.get();
}

Loop::~Loop() {
  current_loop = nullptr;
}

void Loop::run_until(const std::function<bool()>& done) {
  State& state = *state_;
  const auto busy = [&state] { return !state.ready.empty() || !state.end_of_turn.empty(); };
  while (true) {
    for (int pass = 0; pass < passes_per_turn && busy(); ++pass) {
      drain(state.ready, [](detail::Waiter& waiter) { waiter.task.resume(); });
      if (state.ready.empty() || pass + 1 == passes_per_turn) {
        drain(state.end_of_turn, [](EndOfTurn& item) { item.work_(); });
      }
    }
    if (done()) return;
    state.set_timer();
    if (!std::exchange(state.wants_turn, false) && !busy()) state.io.run_one();
    state.io.poll();
    state.turned.notify();
  }
}

void Signal::notify() {
  if (!waiters_.empty()) loop().ready.splice(loop().ready.end(), waiters_);
}

void EndOfTurn::schedule() {
  if (!is_linked()) loop().end_of_turn.push_back(*this);
}

class Watch::State : public std::enable_shared_from_this<State> {
 public:
  using Descriptor = asio::posix::stream_descriptor;

  explicit State(int fd) {
    boost::system::error_code always_ready;
    std::ignore = descriptor.assign(fd, always_ready);
    std::ignore = descriptor.native_non_blocking(true, always_ready);
  }

  Signal& wait(Descriptor::wait_type kind) {
    Direction& direction = directions_[kind];
    if (!std::exchange(direction.waiting, true)) {
      descriptor.async_wait(kind, [self = shared_from_this(), &direction](const auto& /*error*/) {
        direction.waiting = false;
        direction.ready.notify();
      });
    }
    return direction.ready;
  }

  Descriptor descriptor{loop().io};

 private:
  struct Direction {
    Signal ready;
    bool waiting = false;
  };
  std::array<Direction, 3> directions_;
};

Watch::Watch(int fd) : state_(std::make_shared<State>(fd)) {}

Watch::~Watch() {
  state_->descriptor.release();
}

Signal& Watch::readable() {
  return state_->wait(State::Descriptor::wait_read);
}

Signal& Watch::writable() {
  return state_->wait(State::Descriptor::wait_write);
}

Signal& Watch::failed() {
  return state_->wait(State::Descriptor::wait_error);
}

Task<> sleep_until(Clock::time_point time) {
  Alarm alarm;
  alarm.time = time;
  loop().alarms.insert(alarm);
  co_await alarm.rung;
}

Task<> sleep_for(Clock::duration time) {
  co_await sleep_until(Clock::now() + time);
}

Task<> next_turn() {
  loop().wants_turn = true;
  co_await loop().turned;
}

Task<> forever() {
  co_await std::suspend_always();
}

void Jobs::spawn(Task<> task) {
  const auto slot = running_.emplace(running_.end());
  slot->emplace(run(std::move(task), slot)).start();
}

Task<> Jobs::run(Task<> task, Slots::iterator slot) {
  struct Later : std::suspend_always {
    void await_suspend(std::coroutine_handle<> self) {
      waiter.task = self;
      loop().ready.push_back(waiter);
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

Task<> Jobs::join() {
  while (!running_.empty()) co_await emptied_;
}

}  // namespace postern
