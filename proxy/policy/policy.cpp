#include "proxy/policy/policy.hpp"

#include <algorithm>
#include <utility>

#include "proxy/core/limits.hpp"
#include "proxy/policy/evaluation/evaluation.hpp"
#include "proxy/policy/roaming.hpp"
#include "proxy/policy/ssh_attempt.hpp"

namespace postern {

Policy::Policy(PolicySettings settings, const std::vector<CredentialScope>& enabled)
    : settings_(std::move(settings)) {
  for (const auto* scopes : {&enabled, &std::as_const(settings_.guards)}) {
    for (const auto& scope : *scopes) {
      credential_hosts_.insert(credential_hosts_.end(), scope.hosts.begin(), scope.hosts.end());
    }
  }
  index_.add(settings_.deny, RuleList::deny);
  index_.add(settings_.ask, RuleList::ask);
  index_.add(settings_.allow, RuleList::allow);
  index_.add(credential_hosts_, RuleList::credential);
  for (const auto* list : {&settings_.deny, &settings_.ask, &settings_.allow}) {
    for (const Rule& rule : *list) reads_content_ = reads_content_ || rule.actions;
  }
  for (const SharedRules& shared : settings_.shared) {
    reads_content_ = reads_content_ || shared->reads_content();
    index_.include(*shared.set);
  }
  ceilings_.reserve(settings_.ceilings.size());
  for (const Ceiling& ceiling : settings_.ceilings) {
    PolicySettings rules{.unlisted = Unlisted::deny, .shared = ceiling.sets};
    ceilings_.push_back({ceiling.owner, std::make_unique<const Policy>(
                                            std::move(rules), std::vector<CredentialScope>())});
  }
}

Decision Policy::decide_alone(const Attempt& attempt, const Answers& answers,
                              Consent consent) const {
  if (!attempt.record_type.empty()) return decide_lookup(attempt.destination, answers);
  Evaluation evaluation(*this, attempt, answers, consent);
  if (attempt.method.empty()) return evaluation.of_connection();
  auto decision = evaluation.of_request();
  if (const auto listing = listing_before(attempt)) {
    auto other = Evaluation(*this, *listing, answers, consent).of_request();
    if (auto* refusal = std::get_if<Refusal>(&other)) {
      refusal->detail += " (a fetch is also a GET of the repository's info/refs)";
    }
    tighten(decision, std::move(other));
  }
  if (auto bar = attempt.roams() ? bar_to_roaming(index_, attempt) : std::nullopt) {
    tighten(decision, *bar);
  }
  if (attempt.method_overrides.size() > limits::method_overrides) {
    tighten(decision, Refusal{Reason::bad_request, "it has too many method overrides"});
  }
  for (const auto& method : attempt.method_overrides) {
    Attempt overridden = attempt;
    overridden.method = method;
    overridden.websocket = false;
    auto other = Evaluation(*this, overridden, answers, consent).of_request();
    if (auto* refusal = std::get_if<Refusal>(&other)) {
      refusal->detail +=
          fmt::format(" (a header or parameter overrides its method with {})", method);
    }
    tighten(decision, std::move(other));
  }
  // Nobody can consent to what a question has no room for.
  const auto* ask = std::get_if<Ask>(&decision);
  if (ask != nullptr && !ask->ask_rule.empty() &&
      describe_actions(attempt, limits::shown_action_bytes) !=
          describe_actions(attempt, SIZE_MAX)) {
    return Refusal{
        Reason::limit_exceeded,
        "a rule asks first, and it does more than a question can show; send less at once",
        ask->ask_rule};
  }
  return decision;
}

bool Policy::own_rule_names_tool(const Attempt& attempt, const std::string& tool) const {
  const Answers none;
  return Evaluation(*this, attempt, none, Consent::none).names({Verb::unconfined_tool, tool});
}

std::optional<Language> Policy::own_language_to_read(const Attempt& attempt) const {
  if (!reads_content_) return std::nullopt;
  const Answers none;
  return Evaluation(*this, attempt, none, Consent::none).language_to_read();
}

bool Policy::tells_methods_apart(const Destination& destination) const {
  bool listed = false;
  for (const auto* entry : index_.find(destination.host)) {
    if (!entry->has_port(destination.port)) continue;
    if (entry->list == RuleList::ask || !entry->rule->methods.empty()) return true;
    listed = listed || entry->list == RuleList::allow;
  }
  return !listed || std::ranges::any_of(ceilings_, [&destination](const Bound& ceiling) {
    return ceiling.rules->tells_methods_apart(destination);
  });
}

}  // namespace postern
