#include "app/sessions/ca_rotation.hpp"

#include "app/output/output.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/io/wall_timer.hpp"

namespace postern {

Result<> CaRotation::resume() {
  auto generations = read_or_default<CaGenerations>(state_.ca_generations());
  if (!generations) return pass(generations);
  generations_ = std::move(*generations);
  timer_.spawn(switch_when_due());
  return {};
}

Task<Result<std::string>> CaRotation::open_generation(std::string generation, bool sign) {
  const OpenAuthority message{ca_location(state_, generation), sign};
  auto certificate = co_await broker_.call(message);
  if (!certificate) co_return pass(certificate);
  auto learnt = co_await environments_.learn_ssh_host_keys(broker_);
  if (!learnt) co_return pass(learnt);
  co_return std::move(certificate->pem);
}

Result<> CaRotation::adopt(CaGenerations generations) {
  auto saved = write_document(state_.ca_generations(), generations);
  if (saved) generations_ = std::move(generations);
  return saved;
}

Result<> CaRotation::announce(std::string trusted_pem) {
  environments_.set_ca_pem(std::move(trusted_pem));
  auto written = environments_.write_trust_files();
  events_.publish("ca_changed", {{"time", to_json(format_time(wall_now()))}});
  return written;
}

Task<Result<>> CaRotation::rotate(std::chrono::milliseconds overlap) {
  if (busy_) co_return fail("the CA is being changed; try again");
  busy_ = true;
  timer_.cancel();
  auto rotated = co_await prepare(overlap);
  if (rotated && overlap.count() == 0) rotated = co_await switch_now();
  timer_.spawn(switch_when_due());
  busy_ = false;
  co_return rotated;
}

Task<Result<>> CaRotation::prepare(std::chrono::milliseconds overlap) {
  const std::string generation = generations_.next.value_or(random_id(8));
  auto current = co_await open_generation(generations_.current, false);
  if (!current) co_return pass(current);
  auto next = co_await open_generation(generation, false);
  if (!next) co_return pass(next);
  auto saved = adopt(
      {.current = generations_.current, .next = generation, .switch_at = wall_now() + overlap});
  if (!saved) co_return saved;
  co_return announce(*current + *next);
}

Task<> CaRotation::switch_when_due() {
  while (generations_.next) {
    co_await wall_time_reached(generations_.switch_at.value_or(WallTime()));
    busy_ = true;
    const auto switched = co_await switch_now();
    busy_ = false;
    if (switched) co_return;
    warn("the switch to the next CA failed: " + switched.error().message);
    co_await sleep_for(std::chrono::minutes(1));
  }
}

Task<Result<>> CaRotation::switch_now() {
  const CaLocation old = ca_location(state_, generations_.current);
  const std::string next = generations_.next.value_or("");
  auto certificate = co_await open_generation(next, true);
  if (!certificate) co_return pass(certificate);
  const ForgetLeaves message;
  if (auto forgotten = co_await proxy_.call_all(message); !forgotten) co_return pass(forgotten);
  if (auto saved = adopt({.current = next}); !saved) co_return saved;
  ::unlink(old.key_path.c_str());
  ::unlink(old.certificate_path.c_str());
  co_return announce(std::move(*certificate));
}

}  // namespace postern
