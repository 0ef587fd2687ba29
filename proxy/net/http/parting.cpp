#include "proxy/net/http/parting.hpp"

#include "proxy/core/limits.hpp"

namespace postern {

void Parting::begin() {
  if (!grace_ends_) grace_ends_ = Clock::now() + limits::retiring_idle_time;
  changed_.notify();
}

void Parting::stop_taking_requests() {
  takes_requests_ = false;
  begin();
}

bool Parting::is_overdue() const {
  return grace_ends_ && (!takes_requests_ || Clock::now() >= *grace_ends_);
}

Task<> Parting::begun() {
  while (!has_begun()) co_await changed_;
}

Task<> Parting::requests_stopped() {
  while (takes_requests_) co_await changed_;
}

Task<> Parting::patience(Clock::duration usual) {
  const bool is_retiring = co_await within(usual, begun());
  if (is_retiring) co_await within(limits::retiring_idle_time, requests_stopped());
}

}  // namespace postern
