#include "proxy/session/audit_quota.hpp"

#include <algorithm>

#include "proxy/session/session.hpp"

namespace postern {
namespace {

constexpr std::size_t chain_bytes_per_record = 120;  // `v`, `stream`, `seq` and `prev`

}  // namespace

AuditQuota::AuditQuota(Session& session, std::optional<std::uint64_t> bytes_an_hour)
    : session_(session) {
  if (bytes_an_hour) quota_ = left_ = static_cast<double>(*bytes_an_hour);
}

void AuditQuota::charge(const Record& record) {
  left_ -= static_cast<double>(record.members().size() + chain_bytes_per_record);
}

void AuditQuota::refill() {
  const auto now = Clock::now();
  const std::chrono::duration<double, std::ratio<3600>> hours = now - std::exchange(refilled_, now);
  left_ = std::min(*quota_, left_ + (hours.count() * *quota_));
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
  const auto left = left_;
  session_.log(session_.record("quota").number("refused", std::exchange(refused_, 0)));
  left_ = left;
}

}  // namespace postern
