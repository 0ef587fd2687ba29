#include "proxy/session/audit_quota.hpp"

#include <algorithm>
#include <cmath>

#include "proxy/session/session.hpp"

namespace postern {
namespace {

constexpr std::size_t chain_bytes_per_record = 120;  // `v`, `stream`, `seq` and `prev`

using FractionalSeconds = std::chrono::duration<double>;
constexpr double quota_period_seconds = 3600;

}  // namespace

AuditQuota::AuditQuota(Session& session, std::optional<std::uint64_t> bytes_an_hour,
                       LedgerCounts& ledger)
    : session_(session), ledger_(ledger) {
  if (!bytes_an_hour) return;
  quota_ = static_cast<double>(*bytes_an_hour);
  const double wait = static_cast<double>(ledger.audit_quota_whole_at) -
                      FractionalSeconds(wall_now().time_since_epoch()).count();
  left_ = *quota_ * std::clamp(1 - (wait / quota_period_seconds), 0.0, 1.0);
  spent_ = left_ <= *quota_ / 60;
}

// With what every proxy has logged for the session.
void AuditQuota::catch_up() {
  const std::uint64_t bytes = ledger_.audit_bytes;
  left_ -= static_cast<double>(bytes - std::exchange(bytes_seen_, bytes));
}

void AuditQuota::charge(const Record& record) {
  if (is_free_) return;
  ledger_.audit_bytes += record.members().size() + chain_bytes_per_record;
  if (!quota_) return;
  refill();
  const double wait = std::clamp(1 - (left_ / *quota_), 0.0, 1.0) * quota_period_seconds;
  ledger_.audit_quota_whole_at = static_cast<std::uint64_t>(
      std::ceil(FractionalSeconds(wall_now().time_since_epoch()).count() + wait));
}

void AuditQuota::refill() {
  const auto now = Clock::now();
  const std::chrono::duration<double, std::ratio<3600>> hours = now - std::exchange(refilled_, now);
  left_ = std::min(*quota_, left_ + (hours.count() * *quota_));
  catch_up();
}

Verdict<> AuditQuota::check() {
  if (!quota_) return {};
  refill();
  // Waiting for a minute's worth keeps a flood from slipping through one request at a time.
  spent_ = left_ <= (spent_ ? *quota_ / 60 : 0);
  if (!spent_) return {};
  return refuse(Reason::limit_exceeded,
                "this session has used up its audit quota (`audit.session_quota`); wait a minute");
}

void AuditQuota::count_refusal() {
  if (refused_++ == 0) timer_.spawn(log_refusals_soon());
}

Task<> AuditQuota::log_refusals_soon() {
  co_await sleep_for(std::chrono::seconds(1));
  log_refusals();
}

void AuditQuota::log_refusals() {
  if (refused_ == 0) return;
  // Were this charged, a small quota would never recover.
  is_free_ = true;
  session_.log(session_.record("quota").number("refused", std::exchange(refused_, 0)));
  is_free_ = false;
}

}  // namespace postern
