#include "broker/revoker.hpp"

#include <algorithm>

#include "proxy/core/log_line.hpp"

namespace postern {
namespace {

constexpr std::chrono::milliseconds first_revocation_delay{250};
constexpr int revocation_tries = 10;  // over two minutes
constexpr int hurried_revocation_tries = 3;

// Writes the record when it goes, so that a revocation that is cut short is logged too.
struct RevocationReport {
  ~RevocationReport() {
    if (lease.id.empty() && !failure) return;
    Record record = owner.record("revoke", failure);
    lease.describe(record).text("cause", cause).flag("at_issuer", lease.fetched.revocable);
    const auto written = journal(std::move(record));
    if (failure) warn("could not be revoked", *failure);
    if (!written) warn("was revoked unlogged", written.error());
  }

  void warn(const char* what, const Error& error) const {
    log_line(fmt::format("credential '{}' {}: {}", owner.credential, what, error.message));
  }

  LeaseJournal& journal;
  const LeaseOwner& owner;
  const HeldLease& lease;
  const std::string& cause;
  std::optional<Error> failure = Error{"Postern ended before the issuer answered"};
};

}  // namespace

Record LeaseOwner::record(std::string_view action, const std::optional<Error>& failure) const {
  Record made("credential");
  made.text("session", lessee.name)
      .text("session_id", lessee.id)
      .text("credential", credential)
      .text("source", source)
      .text("action", action)
      .text("outcome", failure ? "failed" : "ok");
  if (failure) made.text("detail", failure->message);
  return made;
}

Record& HeldLease::describe(Record& record) const {
  record.text("lease", id).text("scope", fetched.scope);
  return fetched.expires ? record.text("expires", format_time(*fetched.expires)) : record;
}

Task<Result<>> Revoker::revoke(LeaseOwner owner, HeldLease lease, std::string cause) {
  RevocationReport report{journal_, owner, lease, cause};
  std::optional<Error> first_failure;
  auto& revocations = lease.mint.revocations;
  const bool expired = lease.fetched.expires && *lease.fetched.expires <= wall_now();
  while (!revocations.empty()) {
    const Revocation revocation = std::move(revocations.back());
    revocations.pop_back();
    auto done = co_await insist(revocation, lease.mint);
    // An issuer may well have forgotten what has expired.
    if (!done && !expired && !first_failure) first_failure = std::move(done.error());
  }
  report.failure = first_failure;
  if (first_failure) co_return std::unexpected(std::move(*first_failure));
  co_return {};
}

Task<Result<>> Revoker::insist(const Revocation& revocation, Mint& mint) {
  auto delay = first_revocation_delay;
  for (int tries = 1;; ++tries, delay *= 2) {
    mint.retry_after.reset();
    auto done = co_await revocation(mint);
    const int allowed = hurrying_ ? hurried_revocation_tries : revocation_tries;
    if (done || !mint.retry_after || tries >= allowed) co_return done;
    const auto earliest = Clock::now() + *mint.retry_after;
    auto pause = hurrying_ ? sleep_for(first_revocation_delay) : race(sleep_for(delay), hurried());
    co_await pause;
    co_await sleep_until(earliest);
  }
}

void Revoker::hurry() {
  hurrying_ = true;
  hurry_began_.notify();
}

Task<> Revoker::hurried() {
  while (!hurrying_) co_await hurry_began_;
}

}  // namespace postern
