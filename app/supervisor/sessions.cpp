#include "app/supervisor/sessions.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "app/supervisor/broker_setup.hpp"
#include "app/supervisor/host_files.hpp"
#include "app/supervisor/saved_answers.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"

namespace postern {

Task<> wall_time_reached(WallTime time) {
  constexpr std::chrono::milliseconds longest_nap{5000};
  while (wall_now() < time) co_await sleep_for(std::min(time - wall_now(), longest_nap));
}

Sessions::Turn::~Turn() {
  if (owner_ == nullptr) return;
  owner_->changing_ = false;
  owner_->change_ended_.notify();
}

Task<Sessions::Turn> Sessions::take_turn() {
  while (changing_) co_await change_ended_;
  co_return Turn(*this);
}

std::unexpected<Error> Sessions::no_session(std::string_view id) {
  return fail("the session {} has ended", printable(id));
}

Sessions::Sessions(Config config, const StateDirectory& state, ProxyWorkers& proxy, Channel& broker)
    : config_(std::move(config)),
      state_(state),
      proxy_(proxy),
      broker_(broker),
      sealer_(config_.daemon.sealing_key.value_or(state.sealing_key()),
              !config_.daemon.sealing_key) {
  proxy.on<EvasionSeen>([this](const EvasionSeen& seen) { react_to(seen); });
  jobs_.spawn(follow_resolver_files([this] { return configure_proxy_in_turn(); }));
}

const SupervisedSession* Sessions::find(const std::string& id) const {
  const auto found = sessions_.find(id);
  return found == sessions_.end() ? nullptr : &found->second;
}

const SupervisedSession* Sessions::find_by_name(std::string_view name) const {
  for (const auto& [id, session] : sessions_) {
    if (session.name == name) return &session;
  }
  return nullptr;
}

Result<OwnPolicy> Sessions::read_policy(PolicyText policy, const std::string& tenant) const {
  return read_own_policy(std::move(policy), config_for(tenant));
}

Result<> Sessions::check(const SessionRequest& request) const {
  if (request.exit) {
    if (auto checked = check_exit_plan(*request.exit); !checked) return checked;
  }
  if (request.policy) {
    if (auto policy = read_policy(*request.policy, request.tenant); !policy) return pass(policy);
  }
  return {};
}

PolicySettings Sessions::policy_of(const SupervisedSession& session) const {
  PolicySettings policy =
      session.own_policy ? bound_by_config(session.own_policy->settings, config_) : config_.policy;
  std::erase_if(policy.credentials,
                [&](const std::string& name) { return find_credential(session, name) == nullptr; });
  std::ranges::copy_if(session.added_allow, std::back_inserter(policy.allow),
                       [&](const Rule& rule) {
                         return session.opens_any_address || check_grantable(rule, config_.network);
                       });
  std::ranges::copy(session.added_deny, std::back_inserter(policy.deny));
  return policy;
}

Task<Result<>> Sessions::configure_proxy() {
  ConfigureProxy message;
  message.audit_directory = config_.audit_directory.value_or(state_.audit());
  if (auto made = make_private_directory(message.audit_directory); !made) co_return made;
  message.audit = config_.audit;
  message.network = config_.network;
  if (auto read = read_host_files(message); !read) co_return read;
  message.own_sockets = other_own_sockets_;
  for (const auto& [id, session] : sessions_) {
    std::ranges::copy(session.host_listeners, std::back_inserter(message.own_sockets));
  }
  co_return co_await proxy_.configure(std::move(message));
}

void Sessions::add_own_socket(const Endpoint& endpoint) {
  other_own_sockets_.push_back(endpoint);
  proxy_.change_own_sockets({endpoint}, {});
}

Task<Result<>> Sessions::reload(Config config) {
  const Turn turn = co_await take_turn();
  config.audit_directory = config_.audit_directory;
  config.audit = config_.audit;
  config.ca = config_.ca;
  std::swap(config_, config);
  // What is likeliest to fail comes first, so that a bad config never reaches a session's policy.
  static constexpr std::array steps{&Sessions::configure_credentials, &Sessions::configure_proxy,
                                    &Sessions::send_policies};
  Result<> applied;
  std::size_t tried = 0;
  for (; applied && tried < steps.size(); ++tried) applied = co_await (this->*steps.at(tried))();
  if (applied) co_return {};
  std::swap(config_, config);
  for (const auto step : std::span(steps).first(tried)) {
    if (auto restored = co_await (this->*step)(); !restored) {
      co_return fail("{}; and going back failed: {}", applied.error().message,
                     restored.error().message);
    }
  }
  co_return applied;
}

Task<Result<>> Sessions::configure_proxy_in_turn() {
  const Turn turn = co_await take_turn();
  co_return co_await configure_proxy();
}

Task<Result<>> Sessions::configure_credentials() {
  auto configured = co_await set_up_broker(broker_, broker_configuration(config_, state_));
  if (!configured) co_return pass(configured);
  for (auto& [id, session] : sessions_) {
    const auto known = session.known_placeholders.size();
    if (auto enabled = co_await enable_credentials(session); !enabled) co_return enabled;
    if (session.known_placeholders.size() == known) continue;
    if (auto stored = store_change(session, SessionStore::Durability::process); !stored)
      co_return stored;
  }
  co_return {};
}

Task<Result<>> Sessions::send_policies() {
  for (auto& [id, session] : sessions_) {
    if (auto sent = co_await send_policy(session); !sent) co_return sent;
  }
  co_return {};
}

Task<Result<>> Sessions::send_policy(SupervisedSession& session) {
  const UpdatePolicy message{session.id, policy_of(session), credentials_of(session),
                             session.saved_answers};
  auto pending = proxy_.call(message);
  auto updated = co_await pending;
  if (!updated) co_return pass(updated);
  session.policy_number = updated->number;
  publish("policy_updated", session, {{"policy_number", updated->number}});
  co_return {};
}

Result<> Sessions::store_change(const SupervisedSession& session,
                                SessionStore::Durability durability) {
  if (session.keeping == Keeping::none) return {};
  const auto saved = store_.save(session, durability);
  if (saved) return {};
  // A restart must not bring back the policy that it had before.
  const auto aside = store_.set_aside(session.id);
  return fail(
      "the change holds, but the session will not outlast a restart: {}; its earlier state is in "
      "{}",
      saved.error().message, aside.native());
}

Task<Result<std::uint64_t>> Sessions::update(std::string id, PolicyText policy,
                                             SessionStore::Durability durability) {
  const Turn turn = co_await take_turn();
  if (!sessions_.contains(id)) co_return no_session(id);
  SupervisedSession& session = sessions_.at(id);
  auto read = read_policy(std::move(policy), session.tenant);
  if (!read) co_return pass(read);
  auto earlier = std::exchange(session.own_policy, std::move(*read));
  if (auto enabled = co_await enable_credentials(session); !enabled) {
    session.own_policy = std::move(earlier);
    co_return pass(enabled);
  }
  session.added_allow.clear();
  session.added_deny.clear();
  if (auto sent = co_await send_policy(session); !sent) co_return pass(sent);
  if (auto stored = store_change(session, durability); !stored) co_return pass(stored);
  co_return session.policy_number;
}

Task<Result<std::uint64_t>> Sessions::add_rule(std::string id, AddedAs list, Rule rule) {
  const Turn turn = co_await take_turn();
  if (!sessions_.contains(id)) co_return no_session(id);
  SupervisedSession& session = sessions_.at(id);
  auto& rules = list == AddedAs::allow ? session.added_allow : session.added_deny;
  if (std::ranges::find(rules, rule) != rules.end()) co_return session.policy_number;
  rules.push_back(std::move(rule));
  auto sent = check_rules_fit(rules);
  if (sent) sent = co_await send_policy(session);
  if (!sent) {
    rules.pop_back();
    co_return pass(sent);
  }
  if (auto stored = store_change(session, SessionStore::Durability::power); !stored)
    co_return pass(stored);
  co_return session.policy_number;
}

Task<Result<>> Sessions::set_frozen(std::string id, bool frozen, std::string by) {
  const Turn turn = co_await take_turn();
  if (!sessions_.contains(id)) co_return no_session(id);
  SupervisedSession& session = sessions_.at(id);
  const FreezeSession message{id, frozen, by};
  auto pending = proxy_.call(message);
  auto done = co_await pending;
  if (!done) co_return pass(done);
  if (std::exchange(session.frozen, frozen) == frozen) co_return {};
  publish(frozen ? "session_frozen" : "session_thawed", session, {{"by", json::string_view(by)}});
  co_return {};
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
  } else {
    publish("session_frozen", session, {{"by", "on_evasion"}});
  }
}

void Sessions::publish(std::string_view event, const SupervisedSession& session,
                       json::object data) {
  data["time"] = format_time(wall_now());
  data["session"] = session.name;
  data["session_id"] = session.id;
  data["labels"] = to_json(session.labels);
  if (!session.tenant.empty()) data["tenant"] = session.tenant;
  events_.publish(event, data);
}

Task<Result<SessionUsage>> Sessions::usage(std::optional<std::string> id) {
  // In turn, so that a session that is ending is counted once.
  const Turn turn = co_await take_turn();
  const ReportUsage message{std::move(id)};
  if (message.session_id) co_return co_await proxy_.of(*message.session_id).call(message);
  auto parts = co_await proxy_.call_all(message);
  if (!parts) co_return pass(parts);
  SessionUsage sum{ended_usage_.decisions, ended_usage_.bytes_out, ended_usage_.bytes_in};
  for (const SessionUsage& part : *parts) sum.add(part);
  co_return sum;
}

Task<Result<std::vector<Hostname>>> Sessions::names_of(std::string id) {
  const ListNames message{std::move(id)};
  co_return co_await proxy_.call(message);
}

Task<Result<Done>> Sessions::adopt_client(AdoptClient message, UniqueFd socket) {
  Descriptors sockets;
  sockets.push_back(std::move(socket));
  auto pending = proxy_.of(message.session_id).call(message, std::move(sockets));
  co_return co_await pending;
}

void Sessions::drop_clients(const std::string& id) {
  proxy_.of(id).notify(DropClients{id});
}

void Sessions::log_turned_away(const ClientsTurnedAway& message) {
  proxy_.of("").notify(message);
}

Task<Result<>> Sessions::save(std::string scope, Rule rule) {
  const Turn turn = co_await take_turn();
  if (auto saved = save_answer(state_, scope, rule); !saved) co_return saved;
  co_return co_await send_saved_answers();
}

Task<Result<>> Sessions::reload_saved_answers() {
  const Turn turn = co_await take_turn();
  co_return co_await send_saved_answers();
}

Task<Result<>> Sessions::send_saved_answers() {
  auto saved = read_saved_answers(state_);
  if (!saved) co_return pass(saved);
  for (auto& [id, session] : sessions_) {
    auto rules = rules_of_scope(*saved, session.approval_scope);
    if (rules == session.saved_answers) continue;
    session.saved_answers = std::move(rules);
    if (auto sent = co_await send_policy(session); !sent) co_return sent;
  }
  co_return {};
}

}  // namespace postern
