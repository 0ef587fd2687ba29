#include "proxy/session/unmet_attempts.hpp"

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// Of a path, and of a list of actions. No rule that anyone would paste has more.
constexpr std::size_t most_unmet_bytes = limits::logged_path_bytes;

bool is_denial(Reason reason) {
  return reason == Reason::denied_by_rule || reason == Reason::prompt_denied;
}

bool is_same_attempt(const Attempt& left, const Attempt& right) {
  return left.destination == right.destination && left.method == right.method &&
         left.path == right.path && left.websocket == right.websocket &&
         has_same_actions(left, right);
}

Standing standing_of(const Attempt& attempt, const Unmet& unmet, const Policy& policy,
                     const Answers& answers) {
  auto decision = policy.decide(attempt, answers);
  if (std::holds_alternative<Inspect>(decision)) {
    // It needs another protocol, or else it was refused before its first request.
    if (unmet.suggestion.starts_with('{')) return Standing::lacks_rule;
    decision = policy.decide({attempt.destination, "GET", "/"}, answers);
  }
  if (const auto* refusal = std::get_if<Refusal>(&decision)) {
    if (is_denial(refusal->reason)) return Standing::denied;
    return refusal->suggestion.empty() ? Standing::barred : Standing::lacks_rule;
  }
  if (const auto* ask = std::get_if<Ask>(&decision)) {
    return ask->ask_rule.empty() ? Standing::lacks_rule : Standing::barred;
  }
  // The policy allowed it then too, and only a look-up can tell whether its address is open now.
  return unmet.reason == code_of(Reason::private_address) ? Standing::lacks_rule
                                                          : Standing::allowed;
}

}  // namespace

void UnmetAttempts::note_refused(const Attempt& attempt, const std::vector<Action>& observed,
                                 const Refusal& refusal) {
  if (refusal.suggestion.empty() && !is_denial(refusal.reason)) return;
  const auto reason = code_of(refusal.reason);
  const auto& actions = attempt.content ? attempt.content->actions : observed;
  std::size_t alike = 0;
  for (Kept& kept : kept_) {
    if (kept.attempt.destination != attempt.destination || kept.attempt.method != attempt.method ||
        kept.unmet.reason != reason || kept.unmet.actions.size() != actions.size()) {
      continue;
    }
    ++alike;
    if (!is_same_attempt(kept.attempt, attempt) ||
        kept.unmet.suggestion != printable(refusal.suggestion)) {
      continue;
    }
    kept.passed = false;
    return;
  }
  if (alike >= limits::unmet_paths || kept_.size() >= limits::unmet_requests ||
      attempt.method.size() > most_unmet_bytes ||
      attempt.method_overrides.size() > limits::method_overrides) {
    return;
  }
  Kept kept{attempt, {attempt.destination, std::string(reason), printable(refusal.suggestion)}};
  Unmet& unmet = kept.unmet;
  if (!attempt.method.empty()) unmet.methods.push_back(printable(attempt.method));
  for (const auto& method : attempt.method_overrides) unmet.methods.push_back(printable(method));
  if (attempt.path.size() > most_unmet_bytes) kept.attempt.path = "/";
  if (printable(attempt.path, most_unmet_bytes) == attempt.path) unmet.path = attempt.path;
  unmet.websocket = attempt.websocket;
  unmet.body = attempt.body;
  unmet.by_provider = !attempt.via.empty();
  if (attempt.content) unmet.repository = attempt.content->repository;
  std::size_t action_bytes = 0;
  for (const Action& action : actions) {
    action_bytes += unmet.actions.emplace_back(action.to_string()).size();
    if (action_bytes > limits::logged_action_bytes) return;
  }
  kept_.push_back(std::move(kept));
}

void UnmetAttempts::note_passed(const Attempt& attempt) {
  for (Kept& kept : kept_) kept.passed = kept.passed || is_same_attempt(kept.attempt, attempt);
}

std::vector<Unmet> UnmetAttempts::judged_by(const Policy& policy, const Answers& answers) const {
  std::vector<Unmet> all;
  all.reserve(kept_.size());
  for (const Kept& kept : kept_) {
    Unmet& unmet = all.emplace_back(kept.unmet);
    unmet.standing = standing_of(kept.attempt, unmet, policy, answers);
    if (kept.passed && unmet.standing != Standing::denied) unmet.standing = Standing::allowed;
  }
  return all;
}

}  // namespace postern
