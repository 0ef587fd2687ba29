// How the open sessions move to a new config, or stay with the old one.
#include "app/children/broker_setup.hpp"
#include "app/sessions/sessions.hpp"

namespace postern {

Task<Result<>> Sessions::reload(Config config) {
  Precaution precaution;
  precaution.concerns = [](const SupervisedSession& /*session*/) { return true; };
  precaution.take = [&](const SupervisedSession& session, auto& policy, auto& held) {
    narrow_to({config, session.own_policy}, session, policy, held);
  };
  co_return co_await with_precaution(std::move(precaution), reload_in_turn(config));
}

Task<Result<>> Sessions::reload_in_turn(Config config) {
  const auto number = ++reloads_asked_;
  const Turn turn = co_await take_turn();
  if (number < latest_reload_) co_return fail("a later reload has taken its place");
  latest_reload_ = number;
  config.audit_directory = config_.audit_directory;
  config.audit = config_.audit;
  config.ca = config_.ca;
  // What is likeliest to fail comes first, so that a bad config never reaches a session's policy.
  auto lendings = co_await prepare_for(config);
  Result<> applied;
  if (lendings) {
    std::swap(config_, config);
    applied = co_await follow_config(std::move(*lendings));
    if (applied) co_return {};
    std::swap(config_, config);
  } else {
    applied = pass(lendings);
  }
  auto earlier = co_await prepare_for(config_);
  Result<> restored;
  if (!earlier) restored = pass(earlier);
  if (earlier && lendings) restored = co_await follow_config(std::move(*earlier));
  if (restored) co_return applied;
  co_return fail("{}; and going back failed: {}", applied.error().message,
                 restored.error().message);
}

Task<Result<Sessions::Lendings>> Sessions::prepare_for(const Config& config) {
  auto configured = co_await set_up_broker(broker_, broker_configuration(config, state_));
  if (!configured) co_return pass(configured);
  Lendings lendings;
  const auto ids = ids_where([](const SupervisedSession& /*session*/) { return true; });
  for (const auto& id : ids) {
    const SupervisedSession* session = find(id);
    if (session == nullptr) continue;
    const Terms terms{config, session->own_policy};
    auto lending = co_await ask_broker(*session, terms, true);
    if (!lending) co_return pass(lending);
    lendings.emplace(id, std::move(*lending));
  }
  auto told = co_await configure_proxy_for(config);
  if (!told) co_return pass(told);
  co_return lendings;
}

Task<Result<>> Sessions::follow_config(Lendings lendings) {
  std::set<std::string> changed;
  for (auto& [id, session] : sessions_) {
    if (take_lending(session, lendings[id])) changed.insert(id);
  }
  for (const auto& entry : lendings) {
    auto sent = co_await send_policy(entry.first);
    if (!sent) co_return sent;
    if (changed.contains(entry.first)) std::ignore = store_change(entry.first, Durability::process);
  }
  co_return {};
}

}  // namespace postern
