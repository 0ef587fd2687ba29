#include "app/sessions/sessions.hpp"

#include <algorithm>

#include "app/children/host_files.hpp"
#include "app/state/state_check.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/off_loop.hpp"

namespace postern {
namespace {

Task<> note_first_failure(Task<Result<>> task, Result<>& first) {
  auto done = co_await task;
  if (first) first = std::move(done);
}

}  // namespace

Task<Result<>> Sessions::all_at_once(std::vector<Task<Result<>>> tasks) {
  Result<> first;
  Jobs running;
  for (auto& task : tasks) running.spawn(note_first_failure(std::move(task), first));
  co_await running.join();
  co_return first;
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

Sessions::Sessions(Config config, const StateDirectory& state, ProxyWorkers& proxy, Channel& broker,
                   pid_t broker_pid)
    : config_(std::move(config)),
      state_(state),
      proxy_(proxy),
      broker_(broker),
      broker_pid_(broker_pid),
      sealer_(sealer_for(config_, state)) {
  proxy.on<EvasionSeen>([this](const EvasionSeen& seen) { react_to(seen); });
  proxy.on<RestraintsChanged>(
      [this](RestraintsChanged changed) { keep_restraints(std::move(changed)); });
  jobs_.spawn(save_until_saved());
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

std::vector<std::string> Sessions::ids_where(
    const std::function<bool(const SupervisedSession&)>& chosen) const {
  std::vector<std::string> ids;
  for (const auto& [id, session] : sessions_) {
    if (chosen(session)) ids.push_back(id);
  }
  return ids;
}

Task<Result<OwnPolicy>> Sessions::read_policy(PolicyText policy, std::string tenant) {
  const auto arrival = ++policies_asked_;
  std::function<Result<OwnPolicy>()> reading = [text = std::move(policy),
                                                config = config_for(tenant)]() mutable {
    return read_own_policy(std::move(text), std::move(config));
  };
  auto read = co_await off_loop(std::move(reading));
  if (read) read->arrival = arrival;
  co_return read;
}

PolicySettings Sessions::policy_of(const SupervisedSession& session) const {
  return policy_under(session, terms_of(session));
}

PolicySettings Sessions::policy_under(const SupervisedSession& session, Terms terms) const {
  PolicySettings policy = terms.own_policy
                              ? bound_by_config(terms.own_policy->settings, terms.config)
                              : terms.config.policy;
  std::erase_if(policy.credentials, [&](const std::string& name) {
    return !session.credentials.enabled.contains(name);
  });
  std::ranges::copy_if(
      session.added_allow, std::back_inserter(policy.allow), [&](const Rule& rule) {
        return session.opens_any_address || check_grantable(rule, terms.config.network);
      });
  std::ranges::copy(session.added_deny, std::back_inserter(policy.deny));
  return policy;
}

Task<Result<>> Sessions::configure_proxy() {
  return configure_proxy_for(config_);
}

Task<Result<>> Sessions::configure_proxy_for(const Config& config) {
  ConfigureProxy message;
  message.audit_directory = config.audit_directory.value_or(state_.audit());
  if (auto made = make_private_directory(message.audit_directory); !made) co_return made;
  message.audit = config.audit;
  message.network = config.network;
  if (auto read = read_host_files(message); !read) co_return read;
  message.own_sockets = other_own_sockets_;
  for (const auto& [id, session] : sessions_) {
    std::ranges::copy(session.host_listeners, std::back_inserter(message.own_sockets));
  }
  for (const auto& [id, listeners] : ending_) {
    std::ranges::copy(listeners, std::back_inserter(message.own_sockets));
  }
  co_return co_await proxy_.configure(std::move(message));
}

void Sessions::add_own_socket(const Endpoint& endpoint) {
  other_own_sockets_.push_back(endpoint);
  proxy_.change_own_sockets({endpoint}, {});
}

Task<Result<>> Sessions::configure_proxy_in_turn() {
  const Turn turn = co_await take_turn();
  co_return co_await configure_proxy();
}

Task<Result<>> Sessions::send_policy(std::string id) {
  const SupervisedSession* session = find(id);
  if (session == nullptr) co_return {};
  PolicySettings policy = policy_of(*session);
  HeldCredentials held = session->credentials;
  for (const Precaution& precaution : precautions_) {
    if (precaution.concerns(*session)) precaution.take(*session, policy, held);
  }
  const UpdatePolicy message{id, std::move(policy), held.for_proxy(), session->saved_answers};
  auto pending = proxy_.call(message);
  auto updated = co_await pending;
  if (!sessions_.contains(id)) co_return {};
  if (!updated) co_return pass(updated);
  sessions_.at(id).policy_number = updated->number;
  publish("policy_updated", sessions_.at(id), {{"policy_number", updated->number}});
  co_return {};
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
  const ReportUsage message{std::move(id)};
  if (message.session_id) co_return co_await proxy_.of(*message.session_id).call(message);
  auto parts = co_await proxy_.call_all(message);
  if (!parts) co_return pass(parts);
  SessionUsage sum;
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

}  // namespace postern
