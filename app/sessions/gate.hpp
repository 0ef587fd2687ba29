// Holds back one kind of work while the daemon's sessions may be passing to another daemon.
#pragma once

#include "proxy/io/loop.hpp"

namespace postern {

class Gate {
  struct Leave {
    void operator()(Gate* gate) const {
      --gate->inside_;
      gate->changed_.notify();
    }
  };

 public:
  using Pass = std::unique_ptr<Gate, Leave>;

  // Null once the work is another daemon's.
  Task<Pass> enter() {
    while (state_ == State::closed) co_await changed_;
    if (state_ == State::given_up) co_return nullptr;
    ++inside_;
    co_return Pass(this);
  }

  void open() { become(State::open); }
  void close() { become(State::closed); }
  void give_up() { become(State::given_up); }

  Task<> emptied() {
    while (inside_ > 0) co_await changed_;
  }
  Task<> given_up() {
    while (state_ != State::given_up) co_await changed_;
  }

 private:
  enum class State { open, closed, given_up };

  void become(State state) {
    state_ = state;
    changed_.notify();
  }

  State state_ = State::open;
  std::size_t inside_ = 0;
  Signal changed_;
};

}  // namespace postern
