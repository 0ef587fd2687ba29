#include "app/sessions/changes/policy_changes.hpp"

#include <algorithm>

#include "app/state/saved_answers.hpp"
#include "proxy/io/off_loop.hpp"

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

bool needs_broker(const Terms& next) {
  return std::ranges::any_of(next.wanted_credentials(), [&](const std::string& name) {
    return !next.session.credentials.enabled.contains(name) ||
           narrowing_in(next.session.own_policy, name) != narrowing_in(next.own_policy, name);
  });
}

}  // namespace

PolicyChanges::PolicyChanges(SessionTable& table, const Provisions& provisions,
                             PolicySender& sender, SessionSaver& saver, Lender& lender,
                             WorkspaceLender& workspaces, const StateDirectory& state,
                             ProxyWorkers& proxy)
    : table_(table),
      provisions_(provisions),
      sender_(sender),
      saver_(saver),
      lender_(lender),
      workspaces_(workspaces),
      state_(state),
      proxy_(proxy) {
  proxy.on<RestraintsChanged>(
      [this](RestraintsChanged changed) { keep_restraints(std::move(changed)); });
}

Task<Result<OwnPolicy>> PolicyChanges::read(PolicyText policy, std::string tenant) {
  const auto arrival = ++policies_asked_;
  std::function<Result<OwnPolicy>()> reading = [text = std::move(policy),
                                                config = provisions_.config_for(tenant)]() mutable {
    return read_own_policy(std::move(text), std::move(config));
  };
  auto read = co_await off_loop(std::move(reading));
  if (read) read->arrival = arrival;
  co_return read;
}

Task<Result<std::uint64_t>> PolicyChanges::update(std::string id, OwnPolicy policy,
                                                  Durability durability) {
  if (!table_.is_open(id)) co_return no_session(id);
  SupervisedSession& session = table_.at(id);
  if (policy.arrival < session.latest_update) co_return overtaken();
  session.latest_update = policy.arrival;
  std::optional<OwnPolicy> wanted = std::move(policy);
  Result<> done;
  Altered altered = Altered::only_rules;
  if (needs_broker(provisions_.terms_of(session, wanted))) {
    altered = Altered::anything;
    Precaution precaution;
    precaution.concerns = [&id](const SupervisedSession& each) { return each.id == id; };
    precaution.take = [&](const SupervisedSession& each, auto& settings, auto& held) {
      if (each.latest_update != wanted.value().arrival) return;
      for (const Rule& added : each.added_allow) std::erase(settings.allow, added);
      provisions_.terms_of(each, wanted).narrow(settings, held);
    };
    done = co_await sender_.with_precaution(std::move(precaution),
                                            replace_policy_with_broker(id, wanted, durability));
  } else {
    const Lending present{session.credentials.enabled_placeholders()};
    done = replace_policy(session, std::move(wanted), present, durability);
    if (session.credentials.enabled.size() < present.placeholders.size()) lender_.take_back({id});
  }
  if (done) done = co_await sender_.send(id, altered);
  if (!done) co_return pass(done);
  if (!table_.is_open(id)) co_return no_session(id);
  co_return table_.at(id).policy_number;
}

Result<> PolicyChanges::replace_policy(SupervisedSession& session, std::optional<OwnPolicy> policy,
                                       const Lending& lending, Durability durability) {
  auto credentials = session.credentials;
  auto added_allow = std::exchange(session.added_allow, {});
  std::swap(session.own_policy, policy);
  lender_.take_up(session, lending);
  auto saved = saver_.save_now(session, durability);
  if (saved) return {};
  session.credentials = std::move(credentials);
  session.added_allow = std::move(added_allow);
  session.own_policy = std::move(policy);
  return saved;
}

Task<Result<>> PolicyChanges::replace_policy_with_broker(std::string id,
                                                         std::optional<OwnPolicy> policy,
                                                         Durability durability) {
  const auto arrival = policy.value().arrival;
  const bool spares_added_rules = policy.value().spares_added_rules;
  const auto added_before = table_.at(id).added_allow;
  const auto check_still_wanted = [&]() -> Result<> {
    if (!table_.is_open(id)) return no_session(id);
    if (table_.at(id).latest_update != arrival) return overtaken();
    if (spares_added_rules && table_.at(id).added_allow != added_before)
      return fail("its added rules have changed meanwhile");
    return {};
  };
  const auto turn = co_await lender_.take_turn();
  Result<> done = check_still_wanted();
  // A full disk shows here, before the broker has given up any lease.
  if (done) done = saver_.save_now(table_.at(id), durability);
  if (!done) co_return done;
  auto lending = co_await lender_.ask(provisions_.terms_of(table_.at(id), policy), true);
  if (!lending) co_return pass(lending);
  done = check_still_wanted();
  if (done) done = replace_policy(table_.at(id), std::move(policy), *lending, durability);
  if (!done) std::ignore = co_await lender_.renew(id);
  co_return done;
}

Task<Result<std::uint64_t>> PolicyChanges::add_rule(std::string id, AddedAs list, Rule rule) {
  if (!table_.is_open(id)) co_return no_session(id);
  SupervisedSession& session = table_.at(id);
  auto& rules = list == AddedAs::allow ? session.added_allow : session.added_deny;
  if (std::ranges::find(rules, rule) != rules.end()) {
    auto stored = saver_.is_behind(id) ? saver_.store_change(id, Durability::power) : Result<>();
    if (!stored) co_return pass(stored);
    co_return session.policy_number;
  }
  rules.push_back(std::move(rule));
  auto done = check_rules_fit(rules);
  if (done && list == AddedAs::allow) done = saver_.save_now(session, Durability::power);
  if (!done) {
    rules.pop_back();
    co_return pass(done);
  }
  done = co_await sender_.send(id, Altered::only_rules);
  if (done && list == AddedAs::deny) done = saver_.store_change(id, Durability::power);
  if (!done) co_return pass(done);
  if (!table_.is_open(id)) co_return no_session(id);
  co_return table_.at(id).policy_number;
}

Task<Result<Forgotten>> PolicyChanges::forget(std::string id, Rule rule) {
  // The answers go first, since a deny that is forgotten may have hidden a yes.
  const ForgetAnswers message{id, rule};
  auto pending = proxy_.call(message);
  auto answers = co_await pending;
  if (!answers) co_return pass(answers);
  if (!table_.is_open(id)) co_return no_session(id);
  Forgotten forgotten{take_out_rule(table_.at(id).added_allow, rule), {}, std::move(*answers)};
  // Whoever takes back an allow must not open the host by it.
  if (forgotten.allow.empty()) forgotten.deny = take_out_rule(table_.at(id).added_deny, rule);
  if (forgotten.is_empty()) co_return forgotten;
  auto done = co_await sender_.send(id, Altered::only_rules);
  if (done) done = saver_.store_change(id, Durability::power);
  if (!done) co_return pass(done);
  if (table_.is_open(id)) forgotten.policy_number = table_.at(id).policy_number;
  co_return forgotten;
}

void PolicyChanges::keep_restraints(RestraintsChanged changed) {
  if (!table_.is_open(changed.session_id)) return;
  // The proxy reads the sandbox's bytes, so no yes is taken on its word.
  table_.at(changed.session_id).restraints = {.denied = std::move(changed.restraints.denied),
                                              .set_aside = std::move(changed.restraints.set_aside)};
  proxy_.predecessors().restrain(changed.session_id, table_.at(changed.session_id).restraints);
  std::ignore = saver_.store_change(changed.session_id, Durability::power);
}

Task<Result<>> PolicyChanges::save_always(std::string scope, Rule rule) {
  if (auto saved = save_answer(state_, scope, rule); !saved) co_return saved;
  co_return co_await reload_saved_answers();
}

Task<Result<>> PolicyChanges::reload_saved_answers() {
  auto saved = read_saved_answers(state_);
  if (!saved) co_return pass(saved);
  workspaces_.adopt_answers(*saved);
  std::vector<std::string> changed;
  for (auto& [id, session] : table_.open()) {
    auto rules = rules_of_scope(*saved, session.approval_scope);
    if (rules == session.saved_answers) continue;
    session.saved_answers = std::move(rules);
    changed.push_back(id);
  }
  co_return co_await sender_.send_all(changed, Altered::only_rules);
}

}  // namespace postern
