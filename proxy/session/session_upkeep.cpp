// The parts of a session that concern its life as a whole: names, freezing, draining, usage.
#include <algorithm>

#include "proxy/core/text.hpp"
#include "proxy/ipc/upkeep_messages.hpp"
#include "proxy/session/figures.hpp"
#include "proxy/session/flow.hpp"

namespace postern {
namespace {

constexpr std::uint64_t evasion_alerts_per_minute = 10;

// The other evasion codes are too often an honest client's.
bool is_fronting_or_credential_abuse(Reason reason) {
  return reason == Reason::fronting_sni || reason == Reason::fronting_host ||
         reason == Reason::foreign_credential || reason == Reason::credential_misuse ||
         reason == Reason::secret_leak;
}

}  // namespace

void SessionUsage::add(const SessionUsage& other) {
  for (const auto& [reason, count] : other.decisions) decisions[reason] += count;
  bytes_out += other.bytes_out;
  bytes_in += other.bytes_in;
  recent_tokens += other.recent_tokens;
  connections += other.connections;
  flows += other.flows;
  uploaded += other.uploaded;
  requests_in_last_minute += other.requests_in_last_minute;
  tokens += other.tokens;
}

std::optional<NameTable::Entry> Session::enter_name(const Hostname& name, std::size_t room) {
  if (auto known = names_.enter(name, 0)) return known;
  // An address depends on the names before it, so every proxy enters them in the ledger's order.
  const Ledger::NamesLock lock(ledger_);
  if (!restore_names()) return std::nullopt;
  if (auto known = names_.enter(name, 0)) return known;
  // No address is given out that a restart would forget.
  if (names_.size() >= room || !ledger_.add_name(name, lock)) return std::nullopt;
  return names_.enter(name, room);
}

const Hostname* Session::name_at(const IpAddress& address) {
  if (!names_.is_synthetic(address)) return nullptr;
  if (names_.find(address) == nullptr) std::ignore = restore_names();
  return names_.find(address);
}

Result<> Session::restore_names(const std::vector<Hostname>& inherited) {
  auto saved = ledger_.read_new_names();
  if (!saved) return pass(saved);
  for (const Hostname& name : *saved) names_.enter(name);
  for (const Hostname& name : inherited) {
    if (!enter_name(name, limits::listed_synthetic_names))
      return fail("cannot keep the template's names");
  }
  return {};
}

Result<> Session::amend(const AmendSession& change) {
  if (ended_ || (expires_ && *expires_ <= wall_now())) return fail("its `ttl` has run out");
  expires_ = change.expires;
  labels_ = change.labels;
  if (is_on_standby() || duty_ == Duty::retiring) return {};
  Record updated = record("session");
  updated.text("state", "updated").object("labels", labels_).text("by", change.by);
  if (expires_) updated.text("expires", format_time(*expires_));
  log(std::move(updated));
  return {};
}

void Session::set_frozen(bool frozen, std::string_view by) {
  if (!is_on_standby() && duty_ != Duty::retiring) return change_frozen(frozen, by);
  frozen_here_ = frozen;
  review_flows();
}

// If another proxy was first, it has logged the change, and has closed only its own flows.
void Session::change_frozen(bool frozen, std::string_view by) {
  const bool was_frozen = ledger_.counts().frozen.exchange(frozen ? 1 : 0) != 0;
  if (frozen != was_frozen) {
    log(record("session").text("state", frozen ? "frozen" : "thawed").text("by", by));
  }
  review_flows();
}

void Session::begin_draining() {
  draining_ = true;
  questions_.wake_all();
}

void Session::react_to(const Refusal& refusal, const std::string& flow_id,
                       const std::string& destination) {
  if (!is_fronting_or_credential_abuse(refusal.reason) || is_frozen()) return;
  const OnEvasion action = policy_->settings().on_evasion;
  if (action == OnEvasion::alert) {
    if (Clock::now() >= alerts_renewed_at_) {
      alerts_renewed_at_ = Clock::now() + std::chrono::minutes(1);
      alerts_ = 0;
    }
    if (++alerts_ > evasion_alerts_per_minute) return;
  } else {
    change_frozen(true, "on_evasion");
  }
  supervisor().notify(EvasionSeen{id_, flow_id, std::string(code_of(refusal.reason)), destination,
                                  printable(refusal.detail), action});
}

void Session::add_open_flows_to(WorkerFigures& figures) {
  for (Flow& flow : flows_) {
    ++figures.flows;
    figures.bytes_out += flow.outcome().traffic.bytes_out;
    figures.bytes_in += flow.outcome().traffic.bytes_in;
  }
}

SessionUsage usage_in(Ledger& ledger) {
  const Spending spending(ledger);
  const LedgerCounts& counts = ledger.counts();
  return {
      .uploaded = spending.uploaded(),
      .requests_in_last_minute = spending.requests_in_last_minute(),
      .tokens = spending.tokens(),
      .lifetime = {counts.downloaded, counts.allowed, counts.refused, counts.decisions_by_code()}};
}

SessionUsage Session::usage() {
  SessionUsage usage = usage_in(ledger_);
  usage.bytes_out = closed_traffic_.bytes_out;
  usage.bytes_in = closed_traffic_.bytes_in;
  usage.recent_tokens = recent_tokens_;
  for (const auto& [reason, count] : decisions_) {
    usage.decisions[std::string(code_of(reason))] = count;
  }
  for (Flow& flow : flows_) {
    ++usage.flows;
    usage.bytes_out += flow.outcome().traffic.bytes_out;
    usage.bytes_in += flow.outcome().traffic.bytes_in;
  }
  return usage;
}

}  // namespace postern
