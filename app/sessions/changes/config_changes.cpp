#include "app/sessions/changes/config_changes.hpp"

#include "app/children/broker_setup.hpp"
#include "app/children/memory_bound.hpp"
#include "proxy/core/files.hpp"

namespace postern {

Task<Result<>> ConfigChanges::configure_proxy(const Config& config) {
  ConfigureProxy message;
  message.audit_directory = config.audit_directory.value_or(state_.audit());
  if (auto made = make_private_directory(message.audit_directory); !made) co_return made;
  message.audit = config.audit;
  message.network = config.network;
  message.memory = config.daemon.memory;
  if (!message.memory && bounds_memory_) {
    message.memory =
        default_daemon_memory(config.daemon.session_memory.value_or(limits::session_memory_bytes));
  }
  if (auto read = read_host_files(message); !read) co_return read;
  if (auto sent = proxy_.define_rule_sets(sets_of(config.policy)); !sent) co_return sent;
  co_return co_await proxy_.configure(std::move(message));
}

Task<Result<>> ConfigChanges::configure_proxy_in_turn() {
  const auto turn = co_await lender_.take_turn();
  co_return co_await configure_proxy(provisions_.config);
}

Task<Result<>> ConfigChanges::reload(Config config) {
  share_rules(config.policy);
  Precaution precaution;
  precaution.concerns = [](const SupervisedSession& /*session*/) { return true; };
  precaution.take = [&](const SupervisedSession& session, auto& policy, auto& held) {
    provisions_.terms_of(session, config).narrow(policy, held);
  };
  auto done = co_await sender_.with_precaution(std::move(precaution), reload_in_turn(config));
  config = {};
  proxy_.drop_unused_rule_sets();
  co_return done;
}

Task<Result<>> ConfigChanges::reload_in_turn(Config config) {
  const auto number = ++reloads_asked_;
  const auto turn = co_await lender_.take_turn();
  if (number < latest_reload_) co_return fail("a later reload has taken its place");
  latest_reload_ = number;
  config.audit_directory = provisions_.config.audit_directory;
  config.audit = provisions_.config.audit;
  config.ca = provisions_.config.ca;
  // What is likeliest to fail comes first, so that a bad config never reaches a session's policy.
  auto lendings = co_await prepare_for(config);
  Result<> applied;
  if (lendings) {
    std::swap(provisions_.config, config);
    applied = co_await follow_config(std::move(*lendings));
    if (applied) co_return {};
    std::swap(provisions_.config, config);
  } else {
    applied = pass(lendings);
  }
  auto earlier = co_await prepare_for(provisions_.config);
  Result<> restored;
  if (!earlier) restored = pass(earlier);
  if (earlier && lendings) restored = co_await follow_config(std::move(*earlier));
  if (restored) co_return applied;
  co_return fail("{}; and going back failed: {}", applied.error().message,
                 restored.error().message);
}

Task<Result<ConfigChanges::Lendings>> ConfigChanges::prepare_for(const Config& config) {
  auto configured = co_await set_up_broker(broker_, broker_configuration(config, state_));
  if (!configured) co_return pass(configured);
  Lendings lendings;
  const auto ids = table_.ids_where([](const SupervisedSession& /*session*/) { return true; });
  for (const auto& id : ids) {
    const SupervisedSession* session = table_.find(id);
    if (session == nullptr) continue;
    auto lending = co_await lender_.ask(provisions_.terms_of(*session, config), true);
    if (!lending) co_return pass(lending);
    lendings.emplace(id, std::move(*lending));
  }
  auto told = co_await configure_proxy(config);
  if (!told) co_return pass(told);
  co_return lendings;
}

Task<Result<>> ConfigChanges::follow_config(Lendings lendings) {
  std::set<std::string> changed;
  for (auto& [id, session] : table_.open()) {
    // It has the new policy now, and a tag of the old one must not match until its turn comes.
    ++session.policies_sent;
    if (lender_.take_up(session, lendings[id])) changed.insert(id);
  }
  for (const auto& entry : lendings) {
    auto sent = co_await sender_.send(entry.first);
    if (!sent) co_return sent;
    if (changed.contains(entry.first))
      std::ignore = saver_.store_change(entry.first, Durability::process);
  }
  co_return {};
}

}  // namespace postern
