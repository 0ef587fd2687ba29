#include "proxy/net/http/retirement.hpp"

#include "proxy/core/limits.hpp"

namespace postern {

void Retirement::begin() {
  if (!grace_ends_) grace_ends_ = Clock::now() + limits::retiring_idle_time;
  changed_.notify();
}

void Retirement::stop_taking_requests() {
  takes_requests_ = false;
  begin();
}

bool Retirement::is_overdue() const {
  return grace_ends_ && (!takes_requests_ || Clock::now() >= *grace_ends_);
}

Task<> Retirement::begun() {
  while (!has_begun()) co_await changed_;
}

Task<> Retirement::requests_stopped() {
  while (takes_requests_) co_await changed_;
}

Task<> Retirement::patience(Clock::duration usual) {
  const bool is_retiring = co_await within(usual, begun());
  if (is_retiring) co_await within(limits::retiring_idle_time, requests_stopped());
}

}  // namespace postern
