#include "proxy/session/flow.hpp"

#include <algorithm>

#include "proxy/core/ensure.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/session/figures.hpp"

namespace postern {
namespace {

void count_close(const FlowOutcome& outcome) {
  WorkerFigures& figures = figures_of_thread();
  figures.bytes_out += outcome.traffic.bytes_out;
  figures.bytes_in += outcome.traffic.bytes_in;
  // RFC 9110 has a status above 599 taken as a server's error.
  const auto status_class =
      std::min<std::size_t>(static_cast<std::size_t>(outcome.status) / 100, 5);
  if (status_class > 0) ++figures.replies.at(status_class - 1);
}

// What most requests are. It has nothing for the close record, or for the session's writes.
bool is_plain_read(const Attempt& attempt, const Observed& observed) {
  return (attempt.method == "GET" || attempt.method == "HEAD") && !attempt.websocket &&
         !attempt.body && !attempt.content && attempt.method_overrides.empty() &&
         observed.actions.empty();
}

std::string stand_in_names(const Grant& grant) {
  std::string names;
  for (const Grant& other : grant.stand_ins()) {
    append_all(names, {names.empty() ? "" : ",", other.destination().host.to_string()});
  }
  return names;
}

std::unexpected<Refusal> refuse_after_takeover() {
  return refuse(Reason::shutting_down,
                "this connection is to a Postern that has been replaced; connect again");
}

}  // namespace

Flow::Flow(Session& session, std::string id, std::optional<Attempt> attempt, FlowNotes notes,
           Spending::Seat& seat)
    : session_(session),
      id_(std::move(id)),
      attempt_(std::move(attempt)),
      notes_(std::move(notes)),
      seat_(seat) {
  outcome_.traffic.downloaded = &session.ledger_.counts().downloaded;
}

// NOLINTNEXTLINE(bugprone-exception-escape): comparing two variants can't throw
Flow::~Flow() {
  const Refusal* cut = session_.closing_cause_;
  if (cut != nullptr && (awaits_answer_ || stage_ == Stage::open)) refuse(*cut);
  if (awaits_answer_) refuse(withdrawal());
  if (stage_ != Stage::open) return;
  if (session_.ended_) refuse({Reason::revoked, "the session ended"});
  session_.closed_traffic_.bytes_out += outcome_.traffic.bytes_out;
  session_.closed_traffic_.bytes_in += outcome_.traffic.bytes_in;
  count_close(outcome_);
  Record record = session_.record("close");
  record.text("id", id_);
  if (const auto& peer = outcome_.peer) {
    record.text(peer->via_parent() ? "parent_proxy" : "address", peer->address().to_string());
    if (const auto& host = peer->stand_in()) record.text("stand_in", host->to_string());
  }
  if (outcome_.status != 0) record.number("status", static_cast<std::uint64_t>(outcome_.status));
  record.text("origin_request_id", outcome_.origin_request_id).text("lease", outcome_.lease);
  if (failure_) {
    record.text("reason", code_of(failure_->reason)).text("detail", logged_path(failure_->detail));
  }
  add_traffic(record);
  if (!outcome_.model.empty() && session_.workspace().check_name(outcome_.model)) {
    record.text("model", printable(outcome_.model));
  }
  if (const auto& tokens = outcome_.tokens) {
    record.number("tokens_in", tokens->in)
        .number("tokens_out", tokens->out)
        .number("tokens_cached", tokens->cached)
        .number("tokens_cache_write", tokens->cache_write);
  }
  if (outcome_.tokens_estimated) record.flag("tokens_estimated", true);
  add_what_it_did(record);
  session_.log(std::move(record));
}

void Flow::add_what_it_did(Record& close) {
  if (!outcome_.peer) return;
  const Attempt& attempt = attempt_.value();
  if (is_plain_read(attempt, outcome_.observed)) return;
  CarriedFlow flow{.host = attempt.destination.host.to_string(),
                   .port = attempt.destination.port,
                   .method = printable(attempt.method, 64),
                   .path = logged_path(attempt.path),
                   .actions = describe_actions(attempt, limits::logged_action_bytes),
                   .websocket = attempt.websocket,
                   .status = static_cast<std::uint64_t>(outcome_.status),
                   .failed = failure_ != nullptr};
  if (protocol_ != Protocol::http) flow.protocol = name_of(protocol_);
  auto& [observed, rejected] = outcome_.observed;
  const auto& actions = observed.empty() && attempt.content ? attempt.content->actions : observed;
  // The origin's words are repeated only where they are the sandbox's too.
  std::erase_if(rejected, [&actions](const std::string& ref) {
    return !is_among(actions, Action{Verb::push, ref}) &&
           !is_among(actions, Action{Verb::delete_ref, ref});
  });
  std::string seen;
  if (!observed.empty()) {
    const Content content{language_of(observed.front().verb), "", observed};
    seen = describe_actions(
        {.destination = attempt.destination, .content = std::make_shared<const Content>(content)},
        limits::logged_action_bytes);
  }
  if (seen.empty() || session_.workspace().check_name(seen)) {
    flow.rejected = printable(join(rejected, ", "), limits::logged_action_bytes);
    close.text("actions", seen).text("rejected", flow.rejected);
    flow.add_actions(seen);
  }
  session_.writes_.add(flow);
}

Task<Verdict<Grant>> Flow::decide_or_ask(Task<> client_left) {
  auto grant = co_await unless(authorize(), std::move(client_left));
  awaits_answer_ = false;
  if (grant) co_return std::move(*grant);
  co_return std::unexpected(withdrawal());
}

Refusal Flow::withdrawal() const {
  const std::string cause = session_.ended_ ? "the session ended before anyone answered"
                                            : "the client left before anyone answered";
  const auto decision =
      session_.ended_ ? session_.policy().decide(attempt_.value(), session_.answers_) : decide();
  const auto* ask = std::get_if<Ask>(&decision);
  if (ask == nullptr) return {Reason::prompt_withdrawn, cause};
  return unanswered(Reason::prompt_withdrawn, cause, *ask);
}

void Flow::conceal_request() {
  Attempt& attempt = attempt_.value();
  if (!is_among(std::array{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}, attempt.method)) {
    attempt.method = "(withheld)";
  }
  attempt.path = "/(withheld)";
  attempt.method_overrides.clear();
  attempt.content.reset();
}

// Nobody is asked about a key until the request itself is allowed.
Decision Flow::decide() const {
  auto decision = session_.decide(*attempt_, consent_);
  if (!std::holds_alternative<Grant>(decision)) return decision;
  for (const auto& key : notes_.keys) {
    auto hindrance = session_.workspace().hindrance(key, *attempt_);
    if (hindrance && !(std::holds_alternative<Ask>(*hindrance) && is_among(keys_once_, key))) {
      return std::move(*hindrance);
    }
  }
  return decision;
}

Task<Verdict<Grant>> Flow::authorize() {
  ensure(attempt_.has_value(), "only a flow with a destination is judged");
  if (auto allowed = session_.audit_quota_.check(); !allowed) co_return pass(allowed);
  if (!session_.parting_.takes_requests() && whole_ == nullptr) {
    co_return refuse_after_takeover();
  }
  std::unique_ptr<Questions::Seat> seat;
  while (true) {
    if (session_.draining_)
      co_return postern::refuse(Reason::shutting_down, "Postern is stopping; try again");
    opened_at_ = Clock::now();
    auto decision = decide();
    if (auto* grant = std::get_if<Grant>(&decision)) co_return std::move(*grant);
    if (auto* refusal = std::get_if<Refusal>(&decision)) {
      co_return std::unexpected(std::move(*refusal));
    }
    const auto* ask = std::get_if<Ask>(&decision);
    if (ask == nullptr) {
      co_return postern::refuse(Reason::revoked, "this host is now inspected; connect again");
    }
    if (!seat || !seat->waits_for(*ask)) {
      seat.reset();
      auto joined = session_.questions_.join(*ask, *attempt_, notes_.program);
      if (!joined) co_return pass(joined);
      seat = std::move(*joined);
    }
    awaits_answer_ = true;
    auto consent = co_await seat->wait(*attempt_);
    if (!consent) co_return pass(consent);
    if (ask->key.empty()) {
      consent_ = *consent;
    } else if (*consent == Consent::once) {
      keys_once_.push_back(ask->key);
    }
  }
}

void Flow::announce_upload(std::uint64_t head_bytes, const Framing& body) {
  const std::uint64_t body_bytes = body.kind == Framing::Kind::length ? body.length : 0;
  announced_bytes_ = head_bytes + std::min(body_bytes, UINT64_MAX - head_bytes);
}

Verdict<> Flow::admit_upload(std::uint64_t bytes) {
  if (revocation_) return std::unexpected(*revocation_);
  auto counted = session_.spending_.upload(*host_account_, bytes);
  if (counted) return {};
  session_.count_refusal(attempt_ ? attempt_->destination.to_string() : "", counted.error());
  revoke(counted.error());
  return counted;
}

void Flow::spend(const Tokens& tokens) {
  outcome_.tokens = outcome_.tokens.value_or(Tokens()) += tokens;
  session_.spending_.spend(tokens);
  figures_of_thread().tokens += tokens;
  session_.recent_tokens_ += tokens;
}

Verdict<> Flow::enter_budget(const Grant& grant) {
  if (!is_counted_) return {};
  if (auto left = spends_tokens_ ? session_.spending_.check_tokens() : Verdict<>(); !left) {
    return left;
  }
  if (auto seated = seat_.take(); !seated) return seated;
  auto account = session_.spending_.begin_flow(grant.destination().host, announced_bytes_);
  if (!account) return pass(account);
  host_account_ = *account;
  outcome_.traffic.meter = this;
  return {};
}

Task<Verdict<LoggedGrant>> Flow::log(Grant grant) {
  // A retiring proxy's broker is not told of a credential that is new or has been replaced.
  if (!session_.parting_.takes_requests() && !notes_.credentials.empty()) {
    co_return refuse_after_takeover();
  }
  if (!attempt_ || attempt_->record_type.empty()) {
    if (auto known = session_.dialer()->check_known_addresses(grant); !known) co_return pass(known);
  }
  if (auto entered = enter_budget(grant); !entered) co_return pass(entered);
  // It counts as open from here on: the record may be written even if this wait is cancelled.
  stage_ = Stage::open;
  protocol_ = grant.protocol();
  reach_ = {session_.dialer(), grant.addresses(), grant.stand_ins()};
  session_.flows_.push_back(*this);
  Record decision = decision_record(grant.reason(), grant.rule());
  decision.text("stand_ins", stand_in_names(grant));
  session_.audit_quota_.charge(decision);
  auto committed = co_await session_.services_.audit.commit(std::move(decision));
  if (!committed) {
    stage_ = Stage::undecided;
    unlink();
    co_return pass(committed);
  }
  latencies_of_thread().decision.observe(Clock::now() - opened_at_);
  ++session_.summary_.allowed;
  ++session_.ledger_.counts().allowed;
  session_.count_decision(grant.reason());
  if (revocation_) co_return std::unexpected(*revocation_);
  co_return LoggedGrant(std::move(grant));
}

Refusal Flow::refuse(Refusal refusal) {
  if (attempt_) session_.policy().correct_tunnel_advice(*attempt_, refusal);
  if (stage_ != Stage::open) conceal_names(refusal);
  account_for(refusal);
  return refusal;
}

// A name that could not be parsed is only in the refusal's own words.
void Flow::conceal_names(Refusal& refusal) {
  const WorkspaceSecrets& workspace = session_.workspace();
  const auto leaks = [&](const auto& name) {
    auto clean = workspace.check_name(name);
    if (!clean) refusal = std::move(clean.error());
    return !clean;
  };
  const auto withheld = [] { return Hostname::parse("withheld.invalid").value(); };
  leaks(refusal.detail + " " + refusal.suggestion);
  if (leaks(notes_.other_name)) notes_.other_name = withheld().to_string();
  if (attempt_ && leaks(attempt_->destination.host)) attempt_->destination.host = Host(withheld());
}

void Flow::account_for(const Refusal& refusal) {
  if (stage_ == Stage::denied || failure_) return;
  if (stage_ == Stage::open) {
    failure_ = std::make_unique<Refusal>(refusal);
    const bool is_lookup = attempt_ && !attempt_->record_type.empty();
    const auto kind = is_lookup ? flow_kind_count - 1 : static_cast<std::size_t>(protocol_);
    ++figures_of_thread().failures.at(WorkerFigures::place_of_failure(kind, refusal.reason));
    // Once an origin has answered, it was not Postern that blocked the flow.
    if ((outcome_.peer && refusal.reason != Reason::secret_leak) || session_.ended_) return;
  } else {
    stage_ = Stage::denied;
    session_.count_decision(refusal.reason);
    if (session_.audit_quota_.check()) {
      session_.log(decision_record(refusal.reason, refusal.rule)
                       .text("detail", logged_path(refusal.detail))
                       .text("suggestion", logged_path(refusal.suggestion)));
    } else {
      session_.audit_quota_.count_refusal();
    }
  }
  const std::string destination = attempt_ ? attempt_->destination.to_string() : "";
  session_.count_refusal(destination, refusal);
  if (attempt_) session_.unmet_.note_refused(*attempt_, outcome_.observed.actions, refusal);
  session_.react_to(refusal, id_, destination);
}

void Flow::note_failure(const Refusal& refusal) {
  if (!failure_) failure_ = std::make_unique<Refusal>(refusal);
}

Record Flow::decision_record(Reason reason, std::string_view rule) const {
  Record record = session_.record(notes_.inspected ? "request" : "tunnel");
  record.text("id", id_)
      .number("policy", session_.policy_number())
      .text("decision", kind_of(reason) == ReasonKind::allowed ? "allow" : "deny")
      .text("reason", code_of(reason))
      .text("rule", logged_path(rule));
  if (attempt_) {
    record.text("host", attempt_->destination.host.to_string())
        .number("port", attempt_->destination.port)
        .text("method", printable(attempt_->method, 64))
        .text("path", logged_path(attempt_->path))
        .text("actions", describe_actions(*attempt_, limits::logged_action_bytes));
    if (attempt_->content) record.text("repository", attempt_->content->repository);
    record.text("via", attempt_->via).text("record_type", attempt_->record_type);
  }
  if (whole_ != nullptr) record.text("within", whole_->id_);
  auto credentials = notes_.credentials;
  credentials.insert(credentials.end(), notes_.keys.begin(), notes_.keys.end());
  for (const Earner& earner : notes_.earners) add_once(credentials, earner.credential);
  record.flag("inspected", notes_.inspected)
      .text("intake", notes_.intake)
      .text("source", notes_.source)
      .text("program", notes_.program)
      .text("other_name", notes_.other_name)
      .text("credential", join(credentials, ","));
  if (stage_ == Stage::open && protocol_ != Protocol::http) {
    record.text("protocol", name_of(protocol_));
  } else if (attempt_ && has_login(attempt_->protocol)) {
    record.text("protocol", name_of(attempt_->protocol));
  }
  if (attempt_ && attempt_->websocket) record.flag("websocket", true);
  if (notes_.ech) record.flag("ech", true);
  return record;
}

Task<> Flow::revoked() {
  while (!revocation_) co_await revoked_;
}

Verdict<> Flow::reached(const Peer& peer) {
  outcome_.peer = peer;
  session_.unmet_.note_passed(attempt_.value());
  reach_ = {};
  if (reviewed_) review();
  if (revocation_) return std::unexpected(*revocation_);
  return {};
}

Verdict<> Flow::still_allowed() const {
  if (auto logged = session_.services_.audit.check(); !logged) return logged;
  if (session_.is_frozen()) return postern::refuse(Reason::frozen, "this session was frozen");
  const auto decision = decide();
  const auto* grant = std::get_if<Grant>(&decision);
  if (grant == nullptr || grant->protocol() != protocol_) {
    return postern::refuse(Reason::revoked, "the policy no longer allows it");
  }
  const bool keeps_address = outcome_.peer
                                 ? session_.dialer()->check(*grant, *outcome_.peer).has_value()
                                 : session_.dialer()->reaches_all_of(*grant, reach_);
  if (!keeps_address) {
    return postern::refuse(Reason::revoked, "the policy no longer allows its address");
  }
  const auto goes_there = [this](const SessionCredential& credential) {
    return credential.standing == CredentialStanding::lent &&
           any_rule_names(credential.scope.hosts, attempt_->destination);
  };
  if (outcome_.unmasked && (std::ranges::any_of(*session_.credentials(), goes_there) ||
                            session_.workspace().may_send_key_to(attempt_->destination))) {
    return postern::refuse(Reason::revoked,
                           "this host now gets a credential, which a reply that is already open "
                           "could send back unmasked; send the request again");
  }
  if (wall_now() >= outcome_.lease_ends) {
    return postern::refuse(Reason::revoked, "its credential's `ttl` has run out for this session");
  }
  for (const Earner& earner : notes_.earners) {
    if (session_.still_has(earner)) continue;
    return postern::refuse(Reason::revoked, "the credential {}, which earned its token, is gone",
                           earner.credential);
  }
  for (const auto& name : notes_.credentials) {
    // A flow that has no lease yet is refused one by the broker.
    const auto withdrawn = session_.withdrawn_credentials_.find(name);
    if (withdrawn != session_.withdrawn_credentials_.end() && !outcome_.lease.empty()) {
      return postern::refuse(Reason::revoked, "the credential {} is gone: {}", name,
                             withdrawn->second);
    }
    const auto covers = [&](const SessionCredential& credential) {
      return credential.scope.name == name && credential.standing == CredentialStanding::lent &&
             std::ranges::any_of(credential.scope.hosts,
                                 [this](const Rule& rule) { return allows(rule, *attempt_); });
    };
    if (std::ranges::none_of(*session_.credentials(), covers)) {
      return postern::refuse(Reason::revoked, "the credential {} has been withdrawn", name);
    }
  }
  return {};
}

void Flow::review() {
  reviewed_ = true;
  if (auto allowed = still_allowed(); !allowed) revoke(std::move(allowed.error()));
}

void Flow::revoke(Refusal refusal) {
  if (revocation_) return;
  if (whole_ != nullptr) {
    note_failure(refusal);
    whole_->revoke(refusal);
  }
  revocation_ = std::make_unique<Refusal>(std::move(refusal));
  revoked_.notify();
}

void Flow::log_progress() {
  if (Clock::now() - opened_at_ < limits::progress_time) return;
  const auto bytes = outcome_.traffic.bytes_out + outcome_.traffic.bytes_in;
  if (std::exchange(bytes_at_last_progress_, bytes) == bytes) return;
  Record record = session_.record("progress");
  record.text("id", id_);
  add_traffic(record);
  session_.log(std::move(record));
}

void Flow::add_traffic(Record& record) const {
  const auto age = std::chrono::floor<std::chrono::milliseconds>(Clock::now() - opened_at_);
  record.number("bytes_out", outcome_.traffic.bytes_out)
      .number("bytes_in", outcome_.traffic.bytes_in)
      .number("duration_ms", static_cast<std::uint64_t>(age.count()));
}

}  // namespace postern
