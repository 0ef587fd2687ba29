#include "broker/lease_slot.hpp"

#include <algorithm>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/ipc/lease_messages.hpp"

namespace postern {
namespace {

using namespace std::chrono_literals;

// How long the proxy goes on with a value without asking, so how long a reload takes to reach it.
constexpr std::chrono::milliseconds longest_lease = 5s;
constexpr std::chrono::milliseconds first_delay = 500ms;
constexpr std::chrono::milliseconds longest_delay = 30s;
// A sandbox can draw a 401 at will, and must not run a source at will.
constexpr unsigned undelayed_rejections = 3;
constexpr std::chrono::milliseconds quick_rejection_time = 2 * longest_delay;
// How long a value stays alive after the last request was given it.
constexpr std::chrono::milliseconds revocation_grace = 60s;
constexpr std::chrono::milliseconds rejected_revocation_grace = 5s;
// The proxy's mask also holds the current value, and needs room for its refresh.
constexpr std::size_t most_replaced_alive = masked_values_per_credential - 2;
// A request must reach its origin before the value expires.
constexpr std::chrono::milliseconds longest_expiry_margin = 30s;
constexpr std::chrono::milliseconds longest_refresh_lead = 10min;

std::chrono::milliseconds delay_after(unsigned earlier_delays) {
  return std::min(first_delay * (1 << std::min(earlier_delays, 16U)), longest_delay);
}

Result<> check_fetched(const Fetched& fetched, WallTime now) {
  if (fetched.expires && *fetched.expires <= now) {
    return fail("its source gave a value that expired at {}; check the clock",
                format_time(*fetched.expires));
  }
  std::string_view value = fetched.value.reveal();
  if (value.empty()) return fail("its source gave an empty value");
  if (value.size() > limits::secret_bytes) {
    return fail("its value is longer than {} bytes", limits::secret_bytes);
  }
  // Only a login takes one, and a header's slot refuses its lines.
  if (value.contains("PRIVATE KEY-----")) return {};
  while (!value.empty()) {
    const auto character = take_code_point(value);
    if (!character) return fail("its value is not UTF-8 text");
    if (*character < U' ' || *character == U'\x7f') {
      return fail("its value holds a line break or control character; it must be one line");
    }
  }
  return {};
}

}  // namespace

LeaseSlot::LeaseSlot(std::shared_ptr<Source> source, LeaseOwner owner, LeaseServices& services)
    : source_(std::move(source)), owner_(std::move(owner)), services_(services) {}

bool LeaseSlot::usable() const {
  return held_ && services_.now() < usable_until_;
}

Task<Result<LeasedValue>> LeaseSlot::lease() {
  start_fetch_if_due();
  while (fetching_ && !closed_ && !usable()) co_await changed_;
  if (!usable()) co_return std::unexpected(failure_);
  const Fetched& fetched = held_->fetched;
  const auto ask_again_at =
      std::min({fetch_again_at_, usable_until_, services_.now() + longest_lease});
  co_return LeasedValue{held_->id,     fetched.value,   ask_again_at,
                        fetched.scope, fetched.expires, fetched.revocable};
}

void LeaseSlot::start_fetch_if_due() {
  const auto now = services_.now();
  // A clock that was set back must not stretch a delay.
  if (fetching_ || closed_ || (now < fetch_again_at_ && now >= fetched_at_)) return;
  fetching_ = true;
  fetches_.spawn(fetch());
}

Task<> LeaseSlot::fetch() {
  const bool renewed = co_await renew();
  if (!renewed && !closed_) {
    const auto* action = held_ ? "refresh" : "mint";
    Mint mint{owner_.lessee};
    auto fetched = co_await source_->fetch(mint);
    fetched_at_ = services_.now();
    const auto asked_delay = mint.retry_after.value_or(0ms);
    auto outcome = fetched ? check_fetched(*fetched, fetched_at_) : pass(fetched);
    if (outcome) {
      outcome = accept({random_id(12), std::move(*fetched), std::move(mint)});
    } else {
      retire({.mint = std::move(mint)}, "failed");
      // The record is kept for the next write, and the request is refused either way.
      std::ignore = services_.journal(owner_.record(action, outcome.error()));
    }
    if (!outcome && !closed_) {
      failure_ = std::move(outcome.error());
      fetch_again_at_ = fetched_at_ + std::max(asked_delay, delay_after(failures_++));
    }
  }
  fetching_ = false;
  changed_.notify();
}

// Whether the value that is held has been given enough new time to be worth keeping.
Task<bool> LeaseSlot::renew() {
  if (!usable() || rejected_ || !held_->fetched.renew) co_return false;
  const Renewal renewal = held_->fetched.renew;
  Mint mint{.lessee = owner_.lessee, .secrets = held_->mint.secrets};
  const auto expires = co_await renewal(mint);
  if (!held_ || !expires) co_return false;
  const auto before = *std::exchange(held_->fetched.expires, *expires);
  const auto now = services_.now();
  if (*expires - before < (before - now) / 2) co_return false;
  Record record = owner_.record("refresh", std::nullopt);
  if (!services_.journal(std::move(held_->describe(record)))) co_return false;
  fetched_at_ = now;
  plan_next_fetch();
  co_return true;
}

Task<> LeaseSlot::renew_while_idle() {
  co_await sleep_for(fetch_again_at_ - services_.now() + 1ms);
  start_fetch_if_due();
}

Result<> LeaseSlot::accept(HeldLease fresh) {
  const bool same = held_ && held_->fetched.value.equals(fresh.fetched.value.reveal());
  if (same) fresh.id = held_->id;
  Result<> logged;
  if (!same || fresh.fetched.expires != held_->fetched.expires) {
    Record record = owner_.record(held_ ? "refresh" : "mint", std::nullopt);
    if (held_ && !same) record.text("replaces", held_->id);
    logged = services_.journal(std::move(fresh.describe(record)));
  }
  if (closed_ || (!logged && !same)) {
    retire(std::move(fresh), closed_.value_or("failed"));
    return logged;
  }
  if (same) {
    // Revoking the earlier issue now would end the value that is still in use.
    auto& earlier = held_->mint.revocations;
    fresh.mint.revocations.insert(fresh.mint.revocations.begin(), earlier.begin(), earlier.end());
  } else if (held_) {
    note_replaced(held_->fetched);
    retire(std::move(*held_), rejected_ ? "rejected" : "replaced");
  }
  held_ = std::move(fresh);
  plan_next_fetch();
  return {};
}

void LeaseSlot::note_replaced(const Fetched& old) {
  // Of a value with no expiry, nothing is known.
  WallTime until = old.expires.value_or(WallTime());
  if (old.revocable) until = std::min(until, services_.now() + revocation_grace);
  replaced_until_.push_back(until);
  if (replaced_until_.size() > most_replaced_alive) replaced_until_.pop_front();
}

// Otherwise a sandbox could draw 401s until a value that is still valid is no longer masked.
WallTime LeaseSlot::replaceable_at() const {
  return replaced_until_.size() < most_replaced_alive ? WallTime() : replaced_until_.front();
}

void LeaseSlot::plan_next_fetch() {
  const Fetched& fetched = held_->fetched;
  usable_until_ = fetched.fresh_for ? fetched_at_ + *fetched.fresh_for : WallTime::max();
  fetch_again_at_ = usable_until_;
  if (fetched.expires) {
    const auto life = *fetched.expires - fetched_at_;
    usable_until_ = *fetched.expires - std::min(life / 10, longest_expiry_margin);
    fetch_again_at_ = *fetched.expires - std::min(life / 3, longest_refresh_lead);
  }
  failures_ = 0;
  rejected_ = false;
  renewal_timer_.cancel();
  if (fetched.renew) renewal_timer_.spawn(renew_while_idle());
}

void LeaseSlot::reject(std::string_view lease_id) {
  if (rejected_ || !held_ || held_->id != lease_id) return;
  rejected_ = true;
  quick_rejections_ =
      services_.now() - fetched_at_ < quick_rejection_time ? quick_rejections_ + 1 : 1;
  const auto delay = quick_rejections_ > undelayed_rejections
                         ? delay_after(quick_rejections_ - undelayed_rejections - 1)
                         : 0ms;
  usable_until_ = std::min(usable_until_, std::max(fetched_at_ + delay, replaceable_at()));
  // An issuer that has just failed keeps its rest.
  if (failures_ == 0) fetch_again_at_ = std::min(fetch_again_at_, usable_until_);
}

void LeaseSlot::retire(HeldLease lease, std::string cause) {
  revocations_.spawn(revoke_after_grace(std::move(lease), std::move(cause)));
}

Task<> LeaseSlot::revoke_after_grace(HeldLease lease, std::string cause) {
  const auto grace = cause == "rejected" ? rejected_revocation_grace : revocation_grace;
  if (lease.fetched.revocable && cause != "failed") co_await within(grace, grace_ended());
  auto revoked = co_await services_.revoker.revoke(owner_, std::move(lease), std::move(cause));
  if (revoked_) revoked_ = std::move(revoked);
}

Task<> LeaseSlot::grace_ended() {
  while (graceful_) co_await changed_;
}

void LeaseSlot::wind_down(std::string cause, Error refusal) {
  if (closed_) return;
  closed_ = std::move(cause);
  failure_ = std::move(refusal);
  renewal_timer_.cancel();
  // What an issuer is making now must be waited for, or it could not be revoked.
  if (!source_->calls_issuer()) fetches_.cancel();
  if (held_) retire(std::move(*held_), *closed_);
  held_.reset();
  changed_.notify();
}

void LeaseSlot::close(std::string cause, Error refusal) {
  wind_down(std::move(cause), std::move(refusal));
  graceful_ = false;
  changed_.notify();
}

Task<Result<>> LeaseSlot::drained() {
  co_await fetches_.join();
  co_await revocations_.join();
  co_return revoked_;
}

}  // namespace postern
