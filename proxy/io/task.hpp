// The coroutine type of all asynchronous code.
//
// A task starts when it is awaited. Destroying a task cancels it: its locals are destroyed, and
// whatever it waited for forgets it. So no error code means "cancelled", and clean-up is RAII.
//
// GCC 12 destroys some temporaries of a `co_await` expression twice (GCC bug 99576). Give a braced
// aggregate, an initializer list or a capturing lambda a name before passing it to an awaited call,
// and keep `co_await` out of `?:`.
#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "proxy/io/block_cache.hpp"

namespace postern {

namespace detail {

template <class T>
struct TaskResult {
  void return_value(T result) { value.emplace(std::move(result)); }
  T take() { return std::move(*value); }
  std::optional<T> value;
};

template <>
struct TaskResult<void> {
  void return_void() {}
  void take() {}
};

}  // namespace detail

template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : detail::TaskResult<T> {
    struct ResumeCaller : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().caller;
      }
    };

    static void* operator new(std::size_t size) { return take_block(size); }
    static void operator delete(void* frame, std::size_t size) { return_block(frame, size); }

    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void unhandled_exception() { std::terminate(); }

    std::coroutine_handle<> caller = std::noop_coroutine();
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // The task runs here and not by symmetric transfer, which GCC makes a tail call only when it
  // optimises: a loop of awaits that finish at once must not grow the stack.
  bool await_ready() {
    start();
    return done();
  }
  void await_suspend(std::coroutine_handle<> caller) { handle_.promise().caller = caller; }
  T await_resume() { return handle_.promise().take(); }

  // For whatever drives tasks without awaiting them: runs until the first wait.
  void start() { handle_.resume(); }
  bool done() const { return handle_.done(); }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Task(Handle handle) : handle_(handle) {}
  Handle handle_;
};

namespace detail {

// Waits until one of some tasks that have already started is done.
template <class... Tasks>
struct AnyDone {
  explicit AnyDone(Tasks&... started) : tasks(started...) {}
  bool await_ready() const {
    return std::apply([](auto&... task) { return (task.done() || ...); }, tasks);
  }
  void await_suspend(std::coroutine_handle<> caller) {
    std::apply([caller](auto&... task) { (task.await_suspend(caller), ...); }, tasks);
  }
  void await_resume() const {}

  std::tuple<Tasks&...> tasks;
};

}  // namespace detail

// The result of `work`, or nothing if `interruption` finishes first; for a `Task<>`, whether it
// finished. The loser is cancelled, and `interruption` starts only if `work` has to wait.
template <class T, class Other>
Task<std::conditional_t<std::is_void_v<T>, bool, std::optional<T>>> unless(
    Task<T> work, Task<Other> interruption) {
  Task<T> left = std::move(work);
  Task<Other> right = std::move(interruption);
  left.start();
  if (!left.done()) right.start();
  co_await detail::AnyDone(left, right);
  if constexpr (std::is_void_v<T>) {
    co_return left.done();
  } else {
    if (!left.done()) co_return std::nullopt;
    co_return left.await_resume();
  }
}

// The result of whichever finishes first. The other is cancelled.
template <class T>
Task<T> race(Task<T> first, Task<T> second) {
  Task<T> left = std::move(first);
  Task<T> right = std::move(second);
  left.start();
  if (!left.done()) right.start();
  co_await detail::AnyDone(left, right);
  co_return (left.done() ? left : right).await_resume();
}

// Runs two tasks that give an `expected<void, E>` until both succeed, or one fails and cancels the
// other.
template <class Status>
Task<Status> both(Task<Status> first, Task<Status> second) {
  Task<Status> left = std::move(first);
  Task<Status> right = std::move(second);
  left.start();
  right.start();
  co_await detail::AnyDone(left, right);
  Task<Status>& later = left.done() ? right : left;
  Status status = (left.done() ? left : right).await_resume();
  if (!status) co_return status;
  co_await detail::AnyDone(later);
  co_return later.await_resume();
}

}  // namespace postern
