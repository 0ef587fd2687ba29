#include "app/supervisor/sessions.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <span>

#include "app/supervisor/broker_setup.hpp"
#include "app/supervisor/saved_answers.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/net/sockets.hpp"
#include "proxy/session/upkeep_messages.hpp"
#include "sandbox-glue/trust.hpp"

namespace postern {
namespace {

constexpr std::size_t session_id_length = 16;  // 80 random bits

std::string node_name() {
  utsname system{};
  ::uname(&system);
  return printable(system.nodename);
}

std::unexpected<Error> no_session(std::string_view id) {
  return fail("the session {} has ended", printable(id));
}

SupervisedSession new_session(const SessionRequest& request) {
  SupervisedSession session{.id = random_id(session_id_length),
                            .name = request.name,
                            .details = request.details,
                            .started = wall_now(),
                            .proxy_url = request.proxy_url,
                            .approval_scope = request.approval_scope,
                            .tenant = request.tenant,
                            .labels = request.labels,
                            .exit = request.exit,
                            .opens_any_address = request.opens_any_address};
  if (request.ttl) session.expires = session.started + *request.ttl;
  if (!request.tenant.empty()) session.details["tenant"] = request.tenant;
  session.details.emplace("node", node_name());
  for (const Exit& exit : request.exits) {
    if (exit.settings.password) session.proxy_password = exit.settings.password->secret;
    if (!exit.on_host_network) continue;
    if (const auto local = local_endpoint(exit.socket.get())) {
      session.host_listeners.push_back(*local);
    }
  }
  return session;
}

// The wall clock runs on while the host sleeps, and the loop's does not.
Task<> wall_time_reached(WallTime time) {
  constexpr std::chrono::milliseconds longest_nap{5000};
  while (wall_now() < time) co_await sleep_for(std::min(time - wall_now(), longest_nap));
}

}  // namespace

// The right to change sessions. Its holder may keep references to them while it waits.
class Sessions::Turn {
 public:
  explicit Turn(Sessions& owner) : owner_(&owner) { owner.changing_ = true; }
  Turn(Turn&& other) noexcept : owner_(std::exchange(other.owner_, nullptr)) {}
  ~Turn() {
    if (owner_ == nullptr) return;
    owner_->changing_ = false;
    owner_->change_ended_.notify();
  }

 private:
  Sessions* owner_;
};

Task<Sessions::Turn> Sessions::take_turn() {
  while (changing_) co_await change_ended_;
  co_return Turn(*this);
}

Sessions::Sessions(Config config, const StateDirectory& state, Channel& proxy, Channel& broker)
    : config_(std::move(config)), state_(state), proxy_(proxy), broker_(broker) {
  proxy.on<EvasionSeen>([this](const EvasionSeen& seen) {
    if (seen.action == OnEvasion::end) jobs_.spawn(end_unasked(seen.session_id));
  });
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

Result<OwnPolicy> Sessions::read_policy(PolicyText policy) const {
  return read_own_policy(std::move(policy), config_);
}

Result<> Sessions::check(const SessionRequest& request) const {
  if (request.exit) {
    if (auto checked = check_exit_plan(*request.exit); !checked) return checked;
  }
  if (request.policy) {
    if (auto policy = read_policy(*request.policy); !policy) return pass(policy);
  }
  return {};
}

PolicySettings Sessions::policy_of(const SupervisedSession& session) const {
  PolicySettings policy =
      session.own_policy ? bound_by_config(session.own_policy->settings, config_) : config_.policy;
  std::ranges::copy_if(session.added_allow, std::back_inserter(policy.allow),
                       [&](const Rule& rule) {
                         return session.opens_any_address || check_grantable(rule, config_.network);
                       });
  std::ranges::copy(session.added_deny, std::back_inserter(policy.deny));
  return policy;
}

std::vector<SessionCredential> Sessions::credentials_of(const SupervisedSession& session) const {
  std::vector<SessionCredential> credentials;
  for (const auto& [name, placeholder] : session.placeholders) {
    if (const auto found = config_.credentials.find(name); found != config_.credentials.end()) {
      credentials.push_back({found->second.scope, placeholder});
    }
  }
  return credentials;
}

Task<Result<>> Sessions::configure_proxy() {
  ConfigureProxy message;
  message.audit_directory = config_.audit_directory.value_or(state_.audit());
  if (auto made = make_private_directory(message.audit_directory); !made) co_return made;
  message.network = config_.network;
  if (const auto roots = system_roots_file(process_environment())) {
    message.system_root_files.push_back(*roots);
  }
  for (const auto& [id, session] : sessions_) {
    std::ranges::copy(session.host_listeners, std::back_inserter(message.own_sockets));
  }
  auto done = co_await proxy_.call(message);
  if (!done) co_return pass(done);
  co_return {};
}

Task<Result<>> Sessions::reload(Config config) {
  const Turn turn = co_await take_turn();
  config.audit_directory = config_.audit_directory;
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

Task<Result<>> Sessions::configure_credentials() {
  auto configured = co_await set_up_broker(broker_, broker_configuration(config_));
  if (!configured) co_return pass(configured);
  for (auto& [id, session] : sessions_) {
    if (auto enabled = co_await enable_credentials(session); !enabled) co_return enabled;
  }
  co_return {};
}

Task<Result<>> Sessions::send_policies() {
  for (auto& [id, session] : sessions_) {
    if (auto sent = co_await send_policy(session); !sent) co_return sent;
  }
  co_return {};
}

Task<Result<OpenedSession>> Sessions::open(SessionRequest request) {
  // Before the turn, so that a slow exit holds up no revocation.
  std::unique_ptr<ExitKeeper> keeper;
  if (request.exit) {
    auto opened = co_await open_exit(*request.exit, ExitOpening::first);
    if (!opened) co_return pass(opened);
    request.exit = std::move(opened->plan);
    request.exits = std::move(opened->sockets);
    request.proxy_url = std::move(opened->proxy_url);
    request.details.merge(opened->details);
    keeper = std::move(opened->keeper);
  }
  auto opened = co_await admit(std::move(request));
  if (!opened) {
    if (keeper) keeper->dismantle();
    co_return opened;
  }
  SupervisedSession& session = sessions_.at(opened->id);
  session.keeper = std::move(keeper);
  session.watchers = std::make_unique<Jobs>();
  if (session.keeper) session.watchers->spawn(end_when(session.keeper->sandbox_gone(), session.id));
  if (session.expires) {
    session.watchers->spawn(end_when(wall_time_reached(*session.expires), session.id));
  }
  co_return opened;
}

Task<> Sessions::end_when(Task<> due, std::string id) {
  co_await due;
  // Not from here, since the session's end cancels this task.
  jobs_.spawn(end_unasked(std::move(id)));
}

Task<> Sessions::end_unasked(std::string id) {
  std::ignore = co_await end(std::move(id));
}

Task<Result<OpenedSession>> Sessions::admit(SessionRequest request) {
  const Turn turn = co_await take_turn();
  if (find_by_name(request.name) != nullptr) {
    co_return fail("there is a session named {} already", printable(request.name));
  }
  auto saved = read_saved_answers(state_);
  if (!saved) co_return pass(saved);
  SupervisedSession fresh = new_session(request);
  if (request.policy) {
    auto policy = read_policy(std::move(*request.policy));
    if (!policy) co_return pass(policy);
    fresh.own_policy = std::move(*policy);
  }
  fresh.saved_answers = rules_of_scope(*saved, fresh.approval_scope);
  const std::string id = fresh.id;
  // Listed first, because the proxy may ask a question before its reply is read.
  SupervisedSession& session = sessions_.emplace(id, std::move(fresh)).first->second;
  if (auto introduced = co_await introduce(session, std::move(request.exits)); !introduced) {
    sessions_.erase(id);
    co_await end_leases(id);
    co_return pass(introduced);
  }
  co_return OpenedSession{id, session.placeholders, session.details};
}

Task<Result<>> Sessions::introduce(SupervisedSession& session, std::vector<Exit> exits) {
  if (auto enabled = co_await enable_credentials(session); !enabled) co_return enabled;
  if (!session.host_listeners.empty()) {
    if (auto done = co_await configure_proxy(); !done) co_return done;
  }
  OpenSession message{.id = session.id,
                      .name = session.name,
                      .labels = session.labels,
                      .details = session.details,
                      .policy = policy_of(session),
                      .credentials = credentials_of(session),
                      .saved_answers = session.saved_answers};
  Descriptors sockets;
  for (Exit& exit : exits) {
    message.exits.push_back(std::move(exit.settings));
    sockets.push_back(std::move(exit.socket));
  }
  auto pending = proxy_.call(message, std::move(sockets));
  auto done = co_await pending;
  if (!done) co_return pass(done);
  co_return {};
}

Task<Result<>> Sessions::enable_credentials(SupervisedSession& session) {
  const EnableCredentials message{session.id, session.name, policy_of(session).credentials};
  auto placeholders = co_await broker_.call(message);
  if (!placeholders) co_return pass(placeholders);
  session.placeholders = std::move(placeholders->by_credential);
  co_return {};
}

Task<Result<>> Sessions::send_policy(SupervisedSession& session) {
  const UpdatePolicy message{session.id, policy_of(session), credentials_of(session),
                             session.saved_answers};
  auto pending = proxy_.call(message);
  auto updated = co_await pending;
  if (!updated) co_return pass(updated);
  session.policy_number = updated->number;
  co_return {};
}

Task<Result<SessionSummary>> Sessions::end(std::string id) {
  const Turn turn = co_await take_turn();
  if (last_ended_ && last_ended_->first == id) co_return last_ended_->second;
  const auto gone = sessions_.extract(id);
  if (gone.empty()) co_return no_session(id);
  const EndSession message{id};
  auto pending = proxy_.call(message);
  auto summary = co_await pending;
  if (gone.mapped().keeper) gone.mapped().keeper->dismantle();
  co_await end_leases(id);
  if (summary) last_ended_.emplace(id, *summary);
  co_return summary;
}

Task<> Sessions::ended(std::string id) {
  while (sessions_.contains(id)) co_await change_ended_;
}

Task<> Sessions::end_leases(std::string id) {
  const EndLeases message{std::move(id)};
  auto pending = broker_.call(message);
  // This fails only if the broker is gone, and its leases with it.
  std::ignore = co_await pending;
}

Task<> Sessions::end_all() {
  while (!sessions_.empty()) std::ignore = co_await end(sessions_.begin()->first);
}

Task<Result<std::uint64_t>> Sessions::update(std::string id, PolicyText policy) {
  const Turn turn = co_await take_turn();
  if (!sessions_.contains(id)) co_return no_session(id);
  SupervisedSession& session = sessions_.at(id);
  auto read = read_policy(std::move(policy));
  if (!read) co_return pass(read);
  auto earlier = std::exchange(session.own_policy, std::move(*read));
  if (auto enabled = co_await enable_credentials(session); !enabled) {
    session.own_policy = std::move(earlier);
    co_return pass(enabled);
  }
  session.added_allow.clear();
  session.added_deny.clear();
  if (auto sent = co_await send_policy(session); !sent) co_return pass(sent);
  co_return session.policy_number;
}

Task<Result<std::uint64_t>> Sessions::add_rule(std::string id, AddedAs list, Rule rule) {
  const Turn turn = co_await take_turn();
  if (!sessions_.contains(id)) co_return no_session(id);
  SupervisedSession& session = sessions_.at(id);
  auto& rules = list == AddedAs::allow ? session.added_allow : session.added_deny;
  if (std::ranges::find(rules, rule) != rules.end()) co_return session.policy_number;
  rules.push_back(std::move(rule));
  if (auto sent = co_await send_policy(session); !sent) {
    rules.pop_back();
    co_return pass(sent);
  }
  co_return session.policy_number;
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
