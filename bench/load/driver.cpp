#include "driver.hpp"

#include <sys/epoll.h>

#include <array>
#include <utility>

namespace postern::load {

Driver::Driver(const Plan& plan)
    : plan_(plan),
      tls_(make_tls_context(plan)),
      poller_(epoll_create1(0), "epoll_create1"),
      slots_(plan.connections) {
  for (std::size_t n = 0; n < plan.connections * plan.streams; ++n) {
    free_.push_back(n % plan.connections);
  }
}

std::vector<Clock::duration> Driver::run(Clock::duration time, std::size_t requests) {
  const auto end = Clock::now() + time;
  std::vector<std::size_t> unflushed;
  std::size_t begun = 0;
  while (true) {
    const bool has_time = Clock::now() < end;
    for (; has_time && begun < requests && begun - times_.size() < plan_.in_flight; ++begun) {
      unflushed.push_back(free_.front());
      free_.pop_front();
      start(unflushed.back());
    }
    // A connection's new streams leave in one write, as a real client's would.
    for (const auto slot : unflushed) slots_[slot]->flush();
    unflushed.clear();
    if (begun == times_.size()) return std::exchange(times_, {});
    poll();
  }
}

void Driver::start(std::size_t slot) {
  auto& connection = slots_[slot];
  if (!connection) {
    connection.emplace(plan_, plan_.routes[slot % plan_.routes.size()], tls_.get(),
                       [this, slot](Clock::duration taken) {
                         times_.push_back(taken);
                         finished_.push_back(slot);
                       });
    epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLET, .data = {.u64 = slot}};
    if (epoll_ctl(poller_.get(), EPOLL_CTL_ADD, connection->descriptor(), &event) != 0) {
      fail_with_errno("epoll_ctl");
    }
  }
  connection->request(Exchange(plan_, started_++));
}

void Driver::poll() {
  constexpr int patience_ms = 30'000;
  std::array<epoll_event, 256> events;
  const int count =
      epoll_wait(poller_.get(), events.data(), static_cast<int>(events.size()), patience_ms);
  if (count < 0 && errno == EINTR) return;
  if (count < 0) fail_with_errno("epoll_wait");
  if (count == 0) throw Failure("nothing has come for 30 s");
  for (const auto& event : std::span(events).first(static_cast<std::size_t>(count))) {
    slots_[event.data.u64]->advance();
  }
  for (const auto slot : finished_) {
    if (plan_.fresh) {
      slots_[slot]->say_goodbye();
      slots_[slot].reset();
    }
    free_.push_back(slot);
  }
  finished_.clear();
}

}  // namespace postern::load
