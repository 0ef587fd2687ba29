// On epoll itself: Asio spends a system call and an allocation on every wait for readiness.
#include "proxy/io/loop.hpp"

#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>

#include <array>
#include <cerrno>
#include <span>

#include <boost/intrusive/set.hpp>

#include "proxy/core/ensure.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

namespace intrusive = boost::intrusive;

namespace {

struct Alarm : intrusive::set_base_hook<detail::Unlinking> {
  bool operator<(const Alarm& other) const { return time < other.time; }
  Clock::time_point time;
  Signal rung;
};

// Passes of tasks and end-of-turn work before the sockets are looked at again.
constexpr int passes_per_turn = 16;
constexpr std::size_t events_per_turn = 256;
constexpr std::chrono::milliseconds watch_retry_time{20};
// The kernel reports these whether or not they were asked for.
constexpr std::uint32_t failure_events = EPOLLERR | EPOLLHUP;
constexpr std::uint32_t input_events = EPOLLIN | EPOLLRDHUP;

}  // namespace

class Loop::State {
 public:
  State() {
    epoll_event ringing{.events = EPOLLIN, .data = {.ptr = nullptr}};
    ensure(epoll && timer_ && ::epoll_ctl(epoll.get(), EPOLL_CTL_ADD, timer_.get(), &ringing) == 0,
           "there are descriptors for an event loop");
  }

  // Most alarms are cancelled long before they ring, so the kernel's timer is only ever moved
  // forward by ringing.
  void set_timer() {
    if (alarms.empty() || alarms.begin()->time >= timer_set_for_) return;
    timer_set_for_ = alarms.begin()->time;
    // Zero would turn the timer off.
    const auto wait = std::max(timer_set_for_ - Clock::now(), Clock::duration(1));
    const auto seconds = std::chrono::floor<std::chrono::seconds>(wait);
    const itimerspec once{
        .it_value = {seconds.count(), std::chrono::nanoseconds(wait - seconds).count()}};
    ensure(::timerfd_settime(timer_.get(), 0, &once, nullptr) == 0, "a timer can be set");
  }

  void ring() {
    std::uint64_t times = 0;
    if (::read(timer_.get(), &times, sizeof times) < 0) return;
    timer_set_for_ = Clock::time_point::max();
    for (const auto now = Clock::now(); !alarms.empty() && alarms.begin()->time <= now;) {
      alarms.begin()->rung.notify();
      alarms.erase(alarms.begin());
    }
  }

  // Nothing tells when the kernel has room for a watch again, so those it refused try in a while.
  Signal& room_for_watches() {
    if (!watch_retry_.is_linked()) {
      watch_retry_.time = Clock::now() + watch_retry_time;
      alarms.insert(watch_retry_);
    }
    return watch_retry_.rung;
  }

  UniqueFd epoll{::epoll_create1(EPOLL_CLOEXEC)};
  detail::HookList<detail::Waiter> ready;
  detail::HookList<EndOfTurn> end_of_turn;
  intrusive::multiset<Alarm, intrusive::constant_time_size<false>> alarms;
  Signal turned;
  bool has_more_events = false;  // than one turn takes

 private:
  UniqueFd timer_{::timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)};
  Clock::time_point timer_set_for_ = Clock::time_point::max();
  Alarm watch_retry_;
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
      drain(state.ready, [](detail::Waiter& waiter) {
        current_holdings = waiter.holdings;
        waiter.task.resume();
      });
      if (state.ready.empty() || pass + 1 == passes_per_turn) {
        drain(state.end_of_turn, [](EndOfTurn& item) {
          current_holdings = item.holdings_;
          item.work_();
        });
      }
    }
    current_holdings = nullptr;
    if (done()) return;
    state.set_timer();
    poll(!state.turned.has_waiters() && !busy());
    state.turned.notify();
  }
}

// No task runs in here, so every watch that the kernel names still exists.
void Loop::poll(bool wait) {
  std::array<epoll_event, events_per_turn> events;
  const int count =
      ::epoll_wait(state_->epoll.get(), events.data(), events_per_turn, wait ? -1 : 0);
  ensure(count >= 0 || errno == EINTR, "the event loop can wait");
  state_->has_more_events = count < 0 || std::cmp_equal(count, events_per_turn);
  for (const auto& event : std::span(events).first(static_cast<std::size_t>(std::max(count, 0)))) {
    if (event.data.ptr == nullptr) {
      state_->ring();
    } else {
      static_cast<Watch*>(event.data.ptr)->report(event.events);
    }
  }
}

void Signal::notify() {
  if (!waiters_.empty()) loop().ready.splice(loop().ready.end(), waiters_);
}

void EndOfTurn::schedule() {
  if (!is_linked()) loop().end_of_turn.push_back(*this);
}

Watch::Watch(int fd) : fd_(fd) {
  int on = 1;
  ::ioctl(fd, FIONBIO, &on);
}

Watch::~Watch() {
  ask_for(0);
  for (Signal* signal : {&readable_, &writable_, &failed_}) signal->notify();
}

Signal& Watch::readable() {
  if ((asked_ & EPOLLIN) == 0) unread_ = true;
  return wait_for(input_events, readable_);
}

bool Watch::may_be_readable() const {
  return unread_ || ended_ || (asked_ & EPOLLIN) == 0 || loop().has_more_events;
}

Signal& Watch::writable() {
  return wait_for(EPOLLOUT, writable_);
}

Signal& Watch::failed() {
  return wait_for(0, failed_);
}

Signal& Watch::wait_for(std::uint32_t events, Signal& signal) {
  if (ask_for(asked_ | events | failure_events)) return signal;
  const bool is_always_ready = errno == EPERM;
  return is_always_ready ? loop().turned : loop().room_for_watches();
}

bool Watch::ask_for(std::uint32_t events) {
  if (events == asked_) return true;
  const int change = events == 0 ? EPOLL_CTL_DEL : EPOLL_CTL_MOD;
  epoll_event wanted{.events = events, .data = {.ptr = this}};
  if (::epoll_ctl(loop().epoll.get(), asked_ == 0 ? EPOLL_CTL_ADD : change, fd_, &wanted) != 0) {
    ensure(asked_ == 0, "a descriptor outlives its watch");
    return false;
  }
  asked_ = events;
  return true;
}

// An event is asked for until it comes with nobody waiting, so a connection that keeps up costs no
// call to the kernel per wait.
void Watch::report(std::uint32_t events) {
  std::uint32_t unwanted = 0;
  const bool has_input = (events & input_events) != 0;
  if (has_input && !readable_.has_waiters()) unwanted |= input_events;
  unread_ = unread_ || has_input;
  ended_ = ended_ || (events & EPOLLRDHUP) != 0;
  if (!writable_.has_waiters()) unwanted |= events & EPOLLOUT;
  const bool has_failed = (events & failure_events) != 0;
  if (has_failed || has_input) readable_.notify();
  if (has_failed || (events & EPOLLOUT) != 0) writable_.notify();
  if (has_failed) failed_.notify();
  ask_for(has_failed ? 0 : asked_ & ~unwanted);
}

Task<> sleep_until(Clock::time_point time) {
  Alarm alarm;
  alarm.time = time;
  loop().alarms.insert(alarm);
  co_await alarm.rung;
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
