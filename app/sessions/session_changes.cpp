// What an operator changes in an open session: its policy, rules and answers, and being frozen.
#include <algorithm>

#include "app/output/output.hpp"
#include "app/sessions/sessions.hpp"
#include "app/state/saved_answers.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

std::vector<Rule> take_out_rule(std::vector<Rule>& rules, const Rule& given) {
  const auto is_it = [text = describe(given)](const Rule& rule) { return describe(rule) == text; };
  std::vector<Rule> taken;
  std::ranges::copy_if(rules, std::back_inserter(taken), is_it);
  std::erase_if(rules, is_it);
  return taken;
}

std::unexpected<Error> overtaken() {
  return fail("a later update has taken its place");
}

}  // namespace

Task<Result<std::uint64_t>> Sessions::update(std::string id, OwnPolicy policy,
                                             Durability durability) {
  if (!sessions_.contains(id)) co_return no_session(id);
  SupervisedSession& session = sessions_.at(id);
  if (policy.arrival < session.latest_update) co_return overtaken();
  session.latest_update = policy.arrival;
  std::optional<OwnPolicy> wanted = std::move(policy);
  Result<> done;
  if (needs_broker(session, wanted)) {
    Precaution precaution;
    precaution.concerns = [&id](const SupervisedSession& each) { return each.id == id; };
    precaution.take = [&](const SupervisedSession& each, auto& settings, auto& held) {
      if (each.latest_update != wanted.value().arrival) return;
      for (const Rule& added : each.added_allow) std::erase(settings.allow, added);
      narrow_to({config_, wanted}, each, settings, held);
    };
    done = co_await with_precaution(std::move(precaution),
                                    replace_policy_with_broker(id, wanted, durability));
  } else {
    const Lending present{session.credentials.enabled_placeholders()};
    done = replace_policy(session, std::move(wanted), present, durability);
    if (session.credentials.enabled.size() < present.placeholders.size())
      jobs_.spawn(bring_broker_in_step({id}));
  }
  if (done) done = co_await send_policy(id);
  if (!done) co_return pass(done);
  if (!sessions_.contains(id)) co_return no_session(id);
  co_return sessions_.at(id).policy_number;
}

bool Sessions::needs_broker(const SupervisedSession& session,
                            const std::optional<OwnPolicy>& policy) const {
  return std::ranges::any_of(
      wanted_credentials(session, {config_, policy}), [&](const std::string& name) {
        return !session.credentials.enabled.contains(name) ||
               narrowing_in(session.own_policy, name) != narrowing_in(policy, name);
      });
}

Result<> Sessions::replace_policy(SupervisedSession& session, std::optional<OwnPolicy> policy,
                                  const Lending& lending, Durability durability) {
  auto credentials = session.credentials;
  auto added_allow = std::exchange(session.added_allow, {});
  std::swap(session.own_policy, policy);
  take_lending(session, lending);
  auto saved = save_now(session, durability);
  if (saved) return {};
  session.credentials = std::move(credentials);
  session.added_allow = std::move(added_allow);
  session.own_policy = std::move(policy);
  return saved;
}

Task<Result<>> Sessions::replace_policy_with_broker(std::string id, std::optional<OwnPolicy> policy,
                                                    Durability durability) {
  const auto arrival = policy.value().arrival;
  const auto check_still_wanted = [&]() -> Result<> {
    if (!sessions_.contains(id)) return no_session(id);
    if (sessions_.at(id).latest_update != arrival) return overtaken();
    return {};
  };
  const Turn turn = co_await take_turn();
  Result<> done = check_still_wanted();
  // A full disk shows here, before the broker has given up any lease.
  if (done) done = save_now(sessions_.at(id), durability);
  if (!done) co_return done;
  const Terms terms{config_, policy};
  auto lending = co_await ask_broker(sessions_.at(id), terms, true);
  if (!lending) co_return pass(lending);
  done = check_still_wanted();
  if (done) done = replace_policy(sessions_.at(id), std::move(policy), *lending, durability);
  if (!done) std::ignore = co_await renew_credentials(id);
  co_return done;
}

Task<Result<std::uint64_t>> Sessions::add_rule(std::string id, AddedAs list, Rule rule) {
  if (!sessions_.contains(id)) co_return no_session(id);
  SupervisedSession& session = sessions_.at(id);
  auto& rules = list == AddedAs::allow ? session.added_allow : session.added_deny;
  if (std::ranges::find(rules, rule) != rules.end()) {
    auto stored = unsaved_.contains(id) ? store_change(id, Durability::power) : Result<>();
    if (!stored) co_return pass(stored);
    co_return session.policy_number;
  }
  rules.push_back(std::move(rule));
  auto done = check_rules_fit(rules);
  if (done && list == AddedAs::allow) done = save_now(session, Durability::power);
  if (!done) {
    rules.pop_back();
    co_return pass(done);
  }
  done = co_await send_policy(id);
  if (done && list == AddedAs::deny) done = store_change(id, Durability::power);
  if (!done) co_return pass(done);
  if (!sessions_.contains(id)) co_return no_session(id);
  co_return sessions_.at(id).policy_number;
}

Task<Result<Forgotten>> Sessions::forget(std::string id, Rule rule) {
  // The answers go first, since a deny that is forgotten may have hidden a yes.
  const ForgetAnswers message{id, rule};
  auto pending = proxy_.call(message);
  auto answers = co_await pending;
  if (!answers) co_return pass(answers);
  if (!sessions_.contains(id)) co_return no_session(id);
  Forgotten forgotten{take_out_rule(sessions_.at(id).added_allow, rule), {}, std::move(*answers)};
  // Whoever takes back an allow must not open the host by it.
  if (forgotten.allow.empty()) forgotten.deny = take_out_rule(sessions_.at(id).added_deny, rule);
  if (forgotten.is_empty()) co_return forgotten;
  auto done = co_await send_policy(id);
  if (done) done = store_change(id, Durability::power);
  if (!done) co_return pass(done);
  if (sessions_.contains(id)) forgotten.policy_number = sessions_.at(id).policy_number;
  co_return forgotten;
}

void Sessions::keep_restraints(RestraintsChanged changed) {
  const auto found = sessions_.find(changed.session_id);
  if (found == sessions_.end()) return;
  // The proxy reads the sandbox's bytes, so no yes is taken on its word.
  found->second.restraints = {.denied = std::move(changed.restraints.denied),
                              .set_aside = std::move(changed.restraints.set_aside)};
  std::ignore = store_change(changed.session_id, Durability::power);
}

Task<Result<>> Sessions::set_frozen(std::vector<std::string> ids, bool frozen, std::string by) {
  std::vector<Task<Result<>>> sendings;
  sendings.reserve(ids.size());
  for (const auto& id : ids) sendings.push_back(send_frozen(id, frozen, by));
  auto done = co_await all_at_once(std::move(sendings));
  for (const auto& id : ids) {
    auto stored = store_frozen(id);
    if (done) done = std::move(stored);
    co_await next_turn();
  }
  co_return done;
}

Task<Result<>> Sessions::send_frozen(std::string id, bool frozen, std::string by) {
  if (frozen && failed_.contains(id)) failed_.at(id)->session.frozen = true;
  if (!sessions_.contains(id)) co_return {};
  const FreezeSession message{id, frozen, by};
  auto pending = proxy_.call(message);
  auto done = co_await pending;
  if (!sessions_.contains(id)) co_return {};
  if (!done) co_return pass(done);
  SupervisedSession& session = sessions_.at(id);
  if (std::exchange(session.frozen, frozen) == frozen) co_return {};
  publish(frozen ? "session_frozen" : "session_thawed", session, {{"by", json::string_view(by)}});
  co_return {};
}

Result<> Sessions::store_frozen(const std::string& id) {
  Result<> stored;
  if (failed_.contains(id) && failed_.at(id)->session.frozen) stored = store_.mark_frozen(id);
  if (sessions_.contains(id) && sessions_.at(id).keeping != Keeping::none)
    stored = store_.sync_ledger(id);
  if (stored) return {};
  return fail("the change holds, but a restart may undo it: {}", stored.error().message);
}

void Sessions::react_to(const EvasionSeen& seen) {
  const auto found = sessions_.find(seen.session_id);
  if (found == sessions_.end()) return;
  SupervisedSession& session = found->second;
  publish("evasion", session,
          {{"id", to_json(printable(seen.flow_id))},
           {"reason", to_json(printable(seen.reason))},
           {"destination", to_json(printable(seen.destination))},
           {"detail", to_json(printable(seen.detail))},
           {"action", to_json(seen.action)}});
  if (seen.action == OnEvasion::alert) return;
  session.frozen = true;
  if (seen.action == OnEvasion::end) {
    jobs_.spawn(end_unasked(session.id, EndCause::evasion));
    return;
  }
  if (const auto stored = store_frozen(session.id); !stored) warn(stored.error().message);
  publish("session_frozen", session, {{"by", "on_evasion"}});
}

Task<Result<>> Sessions::save(std::string scope, Rule rule) {
  if (auto saved = save_answer(state_, scope, rule); !saved) co_return saved;
  co_return co_await reload_saved_answers();
}

Task<Result<>> Sessions::reload_saved_answers() {
  auto saved = read_saved_answers(state_);
  if (!saved) co_return pass(saved);
  std::vector<Task<Result<>>> sendings;
  for (auto& [id, session] : sessions_) {
    auto rules = rules_of_scope(*saved, session.approval_scope);
    if (rules == session.saved_answers) continue;
    session.saved_answers = std::move(rules);
    sendings.push_back(send_policy(id));
  }
  co_return co_await all_at_once(std::move(sendings));
}

}  // namespace postern
