// Which rule or answer decides.
#include <algorithm>
#include <utility>

#include "proxy/core/lists.hpp"
#include "proxy/policy/address_guard.hpp"
#include "proxy/policy/evaluation/evaluation.hpp"
#include "proxy/policy/matching.hpp"

namespace postern {

void tighten(Decision& decision, Decision other) {
  if (std::holds_alternative<Refusal>(decision)) return;
  if (const auto* grant = std::get_if<Grant>(&other)) {
    if (!std::holds_alternative<Grant>(decision) || grant->reason() == Reason::allowed) return;
  }
  auto* ask = std::get_if<Ask>(&decision);
  const auto* more = std::get_if<Ask>(&other);
  if (ask == nullptr || more == nullptr || ask->ask_rule.empty()) {
    decision = std::move(other);
  } else if (ask->proposal.actions && more->proposal.actions) {
    add_to_scope(*ask->proposal.actions, *more->proposal.actions);
  }
}

Decision Policy::Evaluation::of_connection() {
  const auto whole_host = [](const Rule& rule) { return !is_request_rule(rule); };
  if (const auto* deny = first(RuleList::deny, whole_host)) return denied_by(*deny);
  const Inspect inspect{login_protocol().value_or(Protocol::http)};
  protocol_ = inspect.protocol;
  if (const auto* tunnel = tunnel_rule()) {
    protocol_ = tunnel->rule->protocol;
    if (const auto* ask = first(RuleList::ask)) return under_ask_rule(*ask);
    return grant(Reason::allowed, tunnel->text);
  }
  if (first(RuleList::allow) != nullptr || first(RuleList::ask) != nullptr) return inspect;
  auto decision = of_unlisted();
  if (std::holds_alternative<Refusal>(decision)) return decision;
  return inspect;
}

Decision Policy::Evaluation::of_request() {
  if (!attempt_.content || attempt_.content->actions.empty()) return of_action();
  std::optional<Decision> decision;
  for (const Action& action : attempt_.content->actions) {
    action_ = &action;
    if (decision) {
      tighten(*decision, of_action());
    } else {
      decision = of_action();
    }
    if (std::holds_alternative<Refusal>(*decision)) break;
  }
  return std::move(decision).value();
}

std::optional<Language> Policy::Evaluation::language_to_read() {
  const auto speaks = [this](const Rule& rule) { return could_speak(rule, path()); };
  for (const auto list : {RuleList::deny, RuleList::ask, RuleList::allow}) {
    if (const auto* entry = first(list, speaks)) return entry->rule->actions.value().language;
  }
  return std::nullopt;
}

Decision Policy::Evaluation::of_action() {
  const auto catching = [this](const Rule& rule) { return catches(rule); };
  const auto undecided = [this](const Rule& rule) {
    return !rule.paths.empty() && catches_method(rule, attempt_) && path().is_unreadable();
  };
  const auto blind = [this](const Rule& rule) { return is_blind(rule); };
  if (const auto* deny = first(RuleList::deny, catching)) return denied_by(*deny);
  for (const auto list : {RuleList::deny, RuleList::ask}) {
    if (const auto* entry = first(list, undecided)) return ambiguous_under(*entry);
    if (const auto* entry = first(list, blind)) return unread_under(*entry);
  }
  const auto* ask = first(RuleList::ask, catching);
  const auto* llm = LlmRules::are_among(rules_) ? llm_rules().reader() : nullptr;
  if (llm != nullptr && ask == nullptr && !could_be_allowed()) llm = nullptr;
  if (llm != nullptr && !was_read_as_llm(attempt_)) return unread_under(*llm);
  if (ask != nullptr) return under_ask_rule(*ask);
  if (llm != nullptr && action_ != nullptr) {
    if (const auto* limit = llm_rules().limit_on(*action_)) {
      return unlisted_ == Unlisted::learn ? learned() : unnamed_under(*limit);
    }
  }
  if (const auto* allow = covering_allow()) return grant(Reason::allowed, allow->text);
  if (const auto* narrow = first(RuleList::allow)) return outside_of(*narrow);
  return of_unlisted();
}

bool Policy::Evaluation::could_be_allowed() {
  return unlisted_ == Unlisted::learn || first(RuleList::allow) == nullptr ||
         first(RuleList::allow, [this](const Rule& rule) { return covers_head(rule); }) != nullptr;
}

Decision Policy::Evaluation::learned() {
  if (was_denied(host_proposal())) return denied_by_answer("");
  return grant(Reason::learned, "");
}

const PathReadings& Policy::Evaluation::path() {
  if (!path_) path_.emplace(attempt_.path);
  return *path_;
}

bool Policy::Evaluation::could_write_by_reading() {
  const auto& content = attempt_.content;
  if (!content || attempt_.websocket || !is_reading_method(attempt_.method)) return false;
  if (content->language == Language::graphql) {
    return content->fault || (action_ != nullptr && action_->verb == Verb::mutation);
  }
  return first(RuleList::allow, [this](const Rule& rule) {
           return rule.actions && rule.actions->language == Language::graphql &&
                  could_speak(rule, path());
         }) != nullptr;
}

bool Policy::Evaluation::covers_method(const Rule& rule) {
  return allows_method(rule, attempt_) &&
         (rule.actions || lists_method(rule, "POST") || !could_write_by_reading());
}

bool Policy::Evaluation::covers_head(const Rule& rule) {
  return covers_protocol(rule, attempt_) && covers_method(rule) &&
         (rule.protocol != Protocol::tls || !attempt_.plaintext) &&
         (rule.paths.empty() ||
          (attempt_.roams() ? is_among(rule.paths, any_path) : path().always_matches(rule.paths)));
}

bool Policy::Evaluation::reaches(const Rule& rule) {
  if (!is_request()) return true;
  return covers_head(rule) &&
         (!rule.actions ||
          (action_ != nullptr && scope_lists_repository(*rule.actions, repository()) &&
           rule.actions->language == language_of(action_->verb)));
}

bool Policy::Evaluation::covers(const Rule& rule) {
  if (!reaches(rule)) return false;
  if (!rule.actions || action_ == nullptr || has_llm(rule)) return true;
  if (scope_allows(*rule.actions, repository(), *action_)) return true;
  // A push must get as far as naming its refs before anyone can be asked about them.
  const auto asks_about_refs = [this](const Rule& ask) {
    return ask.actions && scope_names_a_push(*ask.actions) &&
           scope_could_list_repository(*ask.actions, repository());
  };
  return action_->verb == Verb::prepare_push && first(RuleList::ask, asks_about_refs) != nullptr;
}

bool Policy::Evaluation::is_blind(const Rule& rule) {
  if (!rule.actions) return false;
  const auto& content = attempt_.content;
  const bool same_language = content && content->language == rule.actions->language;
  if (same_language && !content->fault) return false;
  if (same_language && !repository().empty() &&
      !scope_could_list_repository(*rule.actions, repository())) {
    return false;
  }
  return catches_method(rule, attempt_) && could_speak(rule, path());
}

bool Policy::Evaluation::catches(const Rule& rule) {
  return catches_method(rule, attempt_) && (rule.paths.empty() || path().could_match(rule.paths)) &&
         (!rule.actions ||
          (action_ != nullptr && scope_catches(*rule.actions, repository(), *action_)));
}

const IndexedRule* Policy::Evaluation::covering_allow() {
  return first(RuleList::allow, [this](const Rule& rule) { return covers(rule); });
}

std::optional<Protocol> Policy::Evaluation::login_protocol() const {
  for (const auto* entry : rules_) {
    if (has_login(entry->rule->protocol)) return entry->rule->protocol;
  }
  return std::nullopt;
}

const IndexedRule* Policy::Evaluation::tunnel_rule() const {
  const IndexedRule* chosen = nullptr;
  for (const auto* entry : rules_) {
    const Rule& rule = *entry->rule;
    if (has_login(rule.protocol)) {
      const bool restricts = entry->list == RuleList::ask || entry->list == RuleList::deny;
      if (chosen == nullptr || chosen->rule->host.host == rule.host.host ||
          (restricts && is_request_rule(rule))) {
        return nullptr;
      }
      continue;
    }
    if (entry->list == RuleList::credential || is_request_rule(rule)) return nullptr;
    const bool tunnel = is_tunnel(rule.protocol);
    if (entry->list != RuleList::allow && !tunnel) continue;
    if (chosen == nullptr || (tunnel && chosen->rule->protocol != Protocol::tls &&
                              chosen->rule->host.host == rule.host.host)) {
      chosen = entry;
    }
  }
  return chosen != nullptr && is_tunnel(chosen->rule->protocol) ? chosen : nullptr;
}

Grant Policy::Evaluation::grant(Reason reason, std::string rule) {
  Grant made(destination_);
  made.protocol_ = protocol_;
  made.reason_ = reason;
  made.rule_ = std::move(rule);
  const auto* literal = destination_.host.address();
  for (const auto* entry : rules_) {
    const auto& opened = entry->rule->addresses;
    if (entry->list != RuleList::allow || (opened.empty() && literal == nullptr)) continue;
    if (!reaches(*entry->rule)) continue;
    made.addresses_.insert(made.addresses_.end(), opened.begin(), opened.end());
    // A public one needs opening only if it is this host's, which takes `addresses`.
    if (literal != nullptr && non_public_kind(*literal)) made.addresses_.emplace_back(*literal);
  }
  return made;
}

Rule Policy::Evaluation::host_proposal() const {
  return {.host = {destination_.host, false, destination_.port},
          .protocol = protocol_,
          .source = "answer"};
}

bool Policy::Evaluation::was_denied(const Rule& proposal) const {
  return std::ranges::any_of(answers_.own_.denied, [&](const Rule& denied) {
    return denied == proposal || (proposal.actions && !proposal.actions->names.empty() &&
                                  answers_question(denied, proposal, attempt_.method));
  });
}

Decision Policy::Evaluation::under_ask_rule(const IndexedRule& ask) {
  const auto opens = [this](const Rule& rule) { return reaches(rule); };
  if (auto closed = closed_literal(); closed && first(RuleList::allow, opens) == nullptr)
    return *closed;
  Rule proposal = host_proposal();
  if (is_request()) {
    if (path().is_unreadable()) return ambiguous_under(ask);
    if (!is_listable_method(attempt_.method)) {
      return Refusal{Reason::not_allowed,
                     "no answer could name this method; send a usual one, in upper case", ask.text};
    }
    proposal.methods = {attempt_.method};
    proposal.paths = {own_path_pattern()};
    if (attempt_.websocket) proposal.websocket = true;
    if (attempt_.body) proposal.body = true;
    if (action_ != nullptr) narrow_to_action(proposal);
  }
  if (was_denied(proposal)) return denied_by_answer(ask.text);
  for (const Rule& answer : answers_.own_.requests) {
    if (answers_question(answer, proposal, attempt_.method))
      return grant(Reason::approved, describe(answer));
  }
  if (consent_ == Consent::once) return grant(Reason::approved, ask.text);
  return Ask{std::move(proposal), ask.text};
}

std::string Policy::Evaluation::own_path_pattern() const {
  return attempt_.roams() ? attempt_.path : exact_path_pattern(attempt_.path);
}

void Policy::Evaluation::narrow_to_action(Rule& rule) const {
  rule.actions = exact_scope(repository(), *action_);
  rule.body.reset();
  if (rule.actions->language != Language::git && action_->verb != Verb::database) return;
  rule.methods.clear();
  rule.paths.clear();
}

Decision Policy::Evaluation::of_unlisted() {
  if (auto closed = closed_literal()) {
    return unlisted_ == Unlisted::deny ? not_listed(closed->suggestion) : *closed;
  }
  Rule proposal = host_proposal();
  const bool denied = was_denied(proposal);
  // A yes counts only while the policy would ask, and one to many hosts undoes no deny.
  const auto applies = [this, denied](const Rule& answer) {
    return unlisted_ == Unlisted::ask && !(denied && answer.host.wildcard) &&
           answers_.reaches(answer, destination_) && covers(answer);
  };
  for (const Rule& answer : answers_.own_.hosts) {
    if (applies(answer)) return grant(Reason::approved, describe(answer));
  }
  for (const Rule& answer : answers_.saved_) {
    // A no to more than a read-only answer gave leaves that answer standing.
    if (applies(answer) && (!denied || is_request_rule(answer))) {
      return grant(Reason::approved, describe(answer));
    }
  }
  if (denied) return denied_by_answer("");
  if (unlisted_ == Unlisted::deny) return not_listed(describe({advised_host(), protocol_}));
  if (unlisted_ == Unlisted::learn) return grant(Reason::learned, "");
  if (consent_ == Consent::once) return grant(Reason::approved, "");
  return Ask{std::move(proposal), ""};
}

}  // namespace postern
