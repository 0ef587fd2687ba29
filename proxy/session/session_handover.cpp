// The parts of a session that concern its passing from one proxy to the next.
#include "proxy/core/ensure.hpp"
#include "proxy/session/flow.hpp"

namespace postern {

void Session::change_duty(Duty duty) {
  duty_ = duty;
  duty_changed_.notify();
}

void Session::activate() {
  ensure(duty_ == Duty::standby, "only a session on standby is activated");
  change_duty(Duty::serving);
  begin(true);
}

void Session::pause() {
  if (duty_ == Duty::serving) change_duty(Duty::paused);
}

void Session::resume() {
  if (duty_ != Duty::paused) return;
  change_duty(Duty::serving);
  if (ledger_.counts().starts == start_number_ || ended_) return;
  // The successor had begun, so the log has the session as its own.
  log_start(true);
  review_flows();
}

void Session::retire() {
  change_duty(Duty::retiring);
  parting_.begin();
}

Task<bool> Session::exits_opened() {
  while (duty_ == Duty::standby || duty_ == Duty::paused) co_await duty_changed_;
  co_return duty_ == Duty::serving;
}

Task<> Session::exits_closed() {
  while (duty_ == Duty::serving) co_await duty_changed_;
}

void Session::adopt_answers(const OwnAnswers& given) {
  answers_.merge(given);
  answers_.yield_to(policy_->index());
  review_flows();
  report_restraints();
}

}  // namespace postern
