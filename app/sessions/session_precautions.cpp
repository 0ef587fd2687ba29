// What a change would take away goes at once, even while the change waits for a stuck broker.
#include <algorithm>

#include "app/sessions/sessions.hpp"
#include "proxy/io/process.hpp"

namespace postern {
namespace {

constexpr std::chrono::milliseconds broker_check_time{20};
// Of a broker that runs. Taking a precaution closes flows even if the change then fails.
constexpr std::chrono::seconds busy_broker_patience{1};

std::set<std::string> rule_texts(const std::vector<Rule>& rules) {
  std::set<std::string> texts;
  for (const Rule& rule : rules) texts.insert(describe(rule));
  return texts;
}

void add_new_rules(std::vector<Rule>& rules, const std::vector<Rule>& more) {
  const auto present = rule_texts(rules);
  std::ranges::copy_if(more, std::back_inserter(rules),
                       [&present](const Rule& rule) { return !present.contains(describe(rule)); });
}

}  // namespace

Task<Result<>> Sessions::with_precaution(Precaution precaution, Task<Result<>> change) {
  Jobs watching;
  watching.spawn(take_when_broker_stalls(precaution));
  auto done = co_await change;
  watching.cancel();
  if (!precaution.is_linked()) co_return done;
  precaution.unlink();
  co_await send_policies(precaution);
  co_return done;
}

Task<> Sessions::take_when_broker_stalls(Precaution& precaution) {
  const auto deadline = Clock::now() + busy_broker_patience;
  co_await sleep_for(broker_check_time);
  while (Clock::now() < deadline && !is_suspended(broker_pid_))
    co_await sleep_for(broker_check_time);
  precautions_.push_back(precaution);
  co_await send_policies(precaution);
}

Task<> Sessions::send_policies(const Precaution& precaution) {
  // One by one, since each has a copy of the config's rules. It fails only if the proxy is gone.
  for (const auto& id : ids_where(precaution.concerns)) std::ignore = co_await send_policy(id);
}

void Sessions::narrow_to(Terms terms, const SupervisedSession& session, PolicySettings& policy,
                         HeldCredentials& held) const {
  const PolicySettings next = policy_under(session, terms);
  const auto still_allowed = rule_texts(next.allow);
  std::erase_if(policy.allow,
                [&](const Rule& rule) { return !still_allowed.contains(describe(rule)); });
  add_new_rules(policy.ask, next.ask);
  add_new_rules(policy.deny, next.deny);
  if (policy.unlisted == Unlisted::learn || next.unlisted == Unlisted::deny) {
    policy.unlisted = next.unlisted;
  }
  const auto wanted = wanted_credentials(session, terms);
  for (const auto& [name, scope] : held.enabled) {
    const bool stays =
        std::ranges::count(wanted, name) > 0 &&
        narrowing_in(terms.own_policy, name) == narrowing_in(session.own_policy, name) &&
        std::ranges::includes(rule_texts(find_credential(session, terms, name)->scope.hosts),
                              rule_texts(scope.hosts));
    if (!stays) held.history.marks[name].revoked = true;
  }
}

}  // namespace postern
