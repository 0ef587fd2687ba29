#include "proxy/session/session.hpp"

#include <algorithm>
#include <cstring>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/ipc/upkeep_messages.hpp"
#include "proxy/policy/sets/sharing.hpp"
#include "proxy/session/figures.hpp"
#include "proxy/session/flow.hpp"

namespace postern {
namespace {

std::uint64_t policy_digest(const PolicySettings& settings,
                            const Session::Credentials& credentials) {
  std::uint64_t digest = 0;
  std::memcpy(&digest,
              digest_of_settings(json::array{to_json(settings), to_json(credentials)}).data(),
              sizeof digest);
  return digest | 1U;
}

}  // namespace

std::string logged_path(std::string_view untrusted) {
  constexpr std::string_view ellipsis = "...";
  std::string text = printable(untrusted, limits::logged_path_bytes);
  if (text.size() > limits::logged_path_bytes) {
    text.resize(limits::logged_path_bytes - ellipsis.size());
    text += ellipsis;
  }
  return text;
}

Session::Session(const OpenSession& opening, SessionServices services, Ledger ledger)
    : id_(opening.id),
      name_(opening.name),
      labels_(opening.labels),
      details_(opening.details),
      resumed_(opening.ledger == LedgerFile::resumed),
      services_(services),
      expires_(opening.expires),
      ledger_(std::move(ledger)),
      answers_(opening.restraints),
      reported_restraints_(opening.restraints),
      names_(opening.synthetic) {
  frozen_here_ = opening.frozen;
  adopt(opening.policy, opening.credentials, opening.saved_answers);
  if (opening.standby) return;
  duty_ = Duty::serving;
  begin(false);
}

void Session::begin(bool by_takeover) {
  ledger_.join();
  if (!by_takeover) {
    LedgerCounts& counts = ledger_.counts();
    counts.allowed_before_start = counts.allowed.load();
    counts.refused_before_start = counts.refused.load();
  }
  log_start(by_takeover);
  report_restraints();
  number_policy(!resumed_);
  if (std::exchange(frozen_here_, false)) change_frozen(true, "restart");
}

void Session::log_start(bool by_takeover) {
  start_number_ = ++ledger_.counts().starts;
  Record started = record("session");
  started.text("state", "started").object("labels", labels_);
  for (const auto& [key, value] : details_) started.text(key, value);
  if (resumed_ || by_takeover) started.flag("resumed", true);
  if (by_takeover) started.flag("takeover", true);
  log(std::move(started));
}

Session::~Session() {
  log_end();
}

void Session::log_end() {
  if (is_on_standby() || std::exchange(end_logged_, true)) return;
  audit_quota_.log_refusals();
  if (duty_ == Duty::retiring) return;
  const LedgerCounts& counts = ledger_.counts();
  log(record("session")
          .text("state", "ended")
          .text("cause", end_cause_.empty() ? "daemon_stopped" : end_cause_)  // as by a kill
          .number("allowed", counts.allowed - counts.allowed_before_start)
          .number("refused", counts.refused - counts.refused_before_start)
          .number("upload_bytes", counts.uploaded)
          .number("download_bytes", counts.downloaded)
          .number("tokens", spending_.tokens().total()));
}

void Session::adopt(const PolicySettings& settings, const Credentials& credentials,
                    const std::vector<Rule>& saved_answers) {
  std::vector<CredentialScope> scopes;
  scopes.reserve(credentials.size());
  for (const auto& credential : credentials) scopes.push_back(credential.scope);
  policy_ = std::make_unique<const Policy>(settings, scopes);
  credentials_ = std::make_shared<const Credentials>(credentials);
  spending_.set_budget(settings.budget);
  answers_.forget_saved();
  for (const auto& rule : saved_answers) answers_.add_saved(rule);
  answers_.yield_to(policy_->index());
  saved_answer_count_ = saved_answers.size();
  report_restraints();
}

// A policy that comes back as it was keeps its number.
void Session::number_policy(bool is_change) {
  const PolicySettings& settings = policy_->settings();
  LedgerCounts& counts = ledger_.counts();
  const std::uint64_t digest = ledger_.has_file() ? policy_digest(settings, *credentials_) : 0;
  const bool differs = counts.policy_digest != 0 && counts.policy_digest != digest;
  if (is_change || differs || counts.policy_number == 0) ++counts.policy_number;
  counts.policy_digest = digest;
  policy_number_ = counts.policy_number;

  log(record("policy")
          .number("policy", policy_number_)
          .text("unlisted", boost::describe::enum_to_string(settings.unlisted, ""))
          .number("allow_rules", count_rules(settings, RuleList::allow))
          .number("ask_rules", count_rules(settings, RuleList::ask))
          .number("deny_rules", count_rules(settings, RuleList::deny))
          .number("saved_answers", saved_answer_count_)
          .text("credentials", join(settings.credentials, ",")));
}

void Session::report_restraints() {
  if (is_on_standby() || duty_ == Duty::retiring) return;
  auto restraints = answers_.restraints();
  if (restraints == reported_restraints_) return;
  reported_restraints_ = std::move(restraints);
  supervisor().notify(RestraintsChanged{id_, reported_restraints_});
}

Decision Session::decide(const Attempt& attempt, Consent consent) const {
  // A host that wakes from sleep may serve a request before the timer sees the time.
  if (ended_ || (expires_ && wall_now() >= *expires_)) {
    return Refusal{Reason::revoked, "this session's `ttl` has run out"};
  }
  if (is_frozen()) return Refusal{Reason::frozen, "this session is frozen until it is thawed"};
  // Only a grant leads to a look-up, and only an `Ask` to a question.
  if (auto clean = workspace_.check_name(attempt.destination.host); !clean) {
    return std::move(clean.error());
  }
  auto decision = policy_->decide(attempt, answers_, consent);
  if (auto* grant = std::get_if<Grant>(&decision)) {
    policy_->add_stand_ins(*grant, attempt, answers_, dialer()->resolver_files().search);
  }
  // Where no rule names a protocol, the user's own file may.
  if (auto* inspect = std::get_if<Inspect>(&decision);
      inspect != nullptr && inspect->protocol == Protocol::http &&
      workspace_.has_database_at(attempt.destination)) {
    inspect->protocol = Protocol::postgres;
  }
  return decision;
}

bool Session::still_has(const Earner& earner) const {
  if (earner.credential.starts_with(workspace_key_mark)) {
    const auto hindrance = workspace_.hindrance(earner.credential, {earner.issuer, "GET", "/"});
    return !hindrance || !std::holds_alternative<Refusal>(*hindrance);
  }
  const auto is_it = [&earner](const SessionCredential& credential) {
    return credential.scope.name == earner.credential &&
           credential.standing == CredentialStanding::lent &&
           any_rule_names(credential.scope.hosts, earner.issuer);
  };
  return !withdrawn_credentials_.contains(earner.credential) &&
         std::ranges::any_of(*credentials_, is_it);
}

void Session::update(const UpdatePolicy& update) {
  // A retiring proxy's broker hears of no credential that is new or replaced.
  if (duty_ == Duty::retiring &&
      !(update.only_rules && to_json(update.credentials) == to_json(*credentials_))) {
    parting_.stop_taking_requests();
  }
  adopt(update.policy, update.credentials, update.saved_answers);
  if (duty_ != Duty::retiring && !is_on_standby()) number_policy(true);
  review_flows();
}

void Session::update(SetWorkspaceSecrets secrets) {
  workspace_.replace(std::move(secrets));
  review_flows();
}

Result<AnswerOutcome> Session::answer(const AnswerQuestion& message) {
  const bool about_key = questions_.is_about_key(message.question_id);
  auto outcome = questions_.answer(message, answers_, workspace_);
  if (message.siblings) answers_.yield_to(policy_->index());
  const bool remembered = message.answer != Answer::once && message.answer != Answer::no_approver;
  // After any yes about a key, its host's open replies must be masked.
  if (outcome && (remembered || about_key)) review_flows();
  report_restraints();
  return outcome;
}

std::vector<Rule> Session::forget_answers(const Rule& given) {
  auto forgotten = answers_.forget(given);
  std::ranges::move(workspace_.forget(given), std::back_inserter(forgotten));
  review_flows();
  report_restraints();
  return forgotten;
}

void Session::review_flows() {
  for (Flow& flow : flows_) flow.review();
  questions_.wake_all();
}

void Session::withdraw_credential(const std::string& name, const std::string& why) {
  withdrawn_credentials_[name] = why;
  review_flows();
}

void Session::log_progress() {
  for (Flow& flow : flows_) flow.log_progress();
}

void Session::end() {
  ended_ = true;
}

SessionSummary Session::final_summary() {
  SessionSummary summary = summary_;
  summary.usage = usage();
  summary.unmet = unmet_.judged_by(*policy_, answers_);
  summary.written = writes_.entries();
  return summary;
}

std::string Session::next_connection_id() {
  return fmt::format("{}.{}", id_, ++ledger_.counts().connection_number);
}

Record Session::record(std::string_view event) const {
  Record made(event);
  made.text("session", name_).text("session_id", id_);
  return made;
}

void Session::count_decision(Reason reason) {
  ++decisions_[reason];
  ++figures_of_thread().decisions.at(static_cast<std::size_t>(reason));
  ledger_.counts().count_decision(code_of(reason));
}

void Session::count_refusal(std::string destination, const Refusal& refusal) {
  ++summary_.refused;
  ++ledger_.counts().refused;
  const auto code = code_of(refusal.reason);
  auto suggestion = printable(refusal.suggestion);
  const auto same = std::ranges::find_if(summary_.blocked, [&](const Blocked& blocked) {
    return blocked.destination == destination && blocked.reason == code &&
           blocked.suggestion == suggestion;
  });
  if (same != summary_.blocked.end()) {
    ++same->count;
  } else {
    // The first kinds stay for the closing list, and the latest for postern.internal.
    if (summary_.blocked.size() >= limits::summary_entries) {
      summary_.blocked.erase(summary_.blocked.begin() + limits::summary_entries / 2);
    }
    summary_.blocked.push_back({std::move(destination), std::string(code),
                                printable(refusal.detail), std::move(suggestion), 1});
  }
}

}  // namespace postern
