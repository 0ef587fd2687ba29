// How sessions begin and end.
#include <sys/utsname.h>

#include "app/children/children.hpp"
#include "app/sessions/sessions.hpp"
#include "app/state/saved_answers.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/io/wall_timer.hpp"
#include "proxy/ipc/broker_messages.hpp"

namespace postern {
namespace {

constexpr std::size_t session_id_length = 16;  // 80 random bits
// A little longer than the broker waits for an issuer.
constexpr std::chrono::seconds lease_ending_patience{3};
constexpr std::size_t descriptors_of_the_proxy = 32;
constexpr std::size_t descriptors_of_a_worker = 7;

std::string node_name() {
  utsname system{};
  ::uname(&system);
  return printable(system.nodename);
}

SupervisedSession new_session(SessionRequest& request) {
  SupervisedSession session{
      .id = random_id(session_id_length),
      .name = request.name,
      .details = std::move(request.details),
      .started = wall_now(),
      .proxy_url = request.proxy_url,
      .approval_scope = request.approval_scope,
      .tenant = request.tenant,
      .labels = std::move(request.labels),
      .exit = std::move(request.exit),
      .opens_any_address = request.opens_any_address,
      .keeping = request.keeping,
      .added_allow = std::move(request.inherited.added_allow),
      .added_deny = std::move(request.inherited.added_deny),
      .credentials = {.placeholders = std::move(request.inherited.placeholders),
                      .history = std::move(request.inherited.credential_history)}};
  if (request.ttl) session.expires = session.started + *request.ttl;
  if (!request.tenant.empty()) {
    session.details["tenant"] = request.tenant;
    // Tenants that choose the same scope must not share answers.
    if (!session.approval_scope.empty()) session.approval_scope.insert(0, request.tenant + ":");
  }
  session.details.emplace("node", node_name());
  return session;
}

void note_exits(SupervisedSession& session, const std::vector<Exit>& exits) {
  session.descriptors = exits.size() + 1;  // and the ledger
  session.host_listeners.clear();
  for (const Exit& exit : exits) {
    if (exit.settings.password) session.proxy_password = exit.settings.password->secret;
    if (!exit.on_host_network) continue;
    if (const auto local = local_endpoint(exit.socket.get())) {
      session.host_listeners.push_back(*local);
    }
  }
}

}  // namespace

Task<Result<>> Sessions::open_planned_exit(SupervisedSession& session, ExitOpening opening,
                                           Admission& admission) {
  if (!session.exit) co_return {};
  auto opened = co_await open_exit(*session.exit, opening);
  if (!opened) co_return pass(opened);
  session.exit = std::move(opened->plan);
  session.proxy_url = std::move(opened->proxy_url);
  session.keeper = std::move(opened->keeper);
  for (auto& [key, value] : opened->details) session.details[key] = std::move(value);
  admission.exits = std::move(opened->sockets);
  co_return {};
}

Task<Result<OpenedSession>> Sessions::open(SessionRequest request) {
  if (closing_) co_return fail("Postern is stopping");
  SupervisedSession session = new_session(request);
  Admission admission{.exits = std::move(request.exits),
                      .names = std::move(request.inherited.names)};
  session.own_policy = std::move(request.policy);
  // Before the turn, so that a slow exit holds up no other session.
  auto opened_exit = co_await open_planned_exit(session, ExitOpening::first, admission);
  if (!opened_exit) co_return pass(opened_exit);
  if (session.keeping != Keeping::none) admission.ledger = LedgerFile::fresh;
  const std::string id = session.id;
  auto admitted = co_await admit(session, std::move(admission));
  if (admitted) {
    const SupervisedSession& opened = sessions_.at(id);
    co_return OpenedSession{id, opened.credentials.enabled_placeholders(), opened.details};
  }
  if (session.keeper) session.keeper->dismantle();
  if (session.keeping != Keeping::none) std::ignore = store_.remove(id);
  co_return pass(admitted);
}

Task<Result<>> Sessions::admit(SupervisedSession& newcomer, Admission admission) {
  const std::string id = newcomer.id;
  note_exits(newcomer, admission.exits);
  if (admission.ledger == LedgerFile::fresh) {
    auto file = co_await store_.open_ledger(id, admission.ledger);
    if (!file) co_return pass(file);
    admission.ledger_file = std::move(*file);
  }
  const Turn turn = co_await take_turn();
  if (auto room = check_room_for(newcomer); !room) co_return room;
  // A source that is out of order must not cost a running guest its session.
  const bool resumed = admission.ledger == LedgerFile::resumed;
  const bool check_sources = !resumed || newcomer.keeping == Keeping::with_serve_flags;
  auto lending = co_await ask_broker(newcomer, terms_of(newcomer), check_sources);
  Result<> introduced;
  if (lending) {
    co_await proxy_.place(id);
    take_lending(newcomer, *lending);
    introduced = co_await introduce(newcomer, std::move(admission));
  } else {
    introduced = pass(lending);
  }
  if (!introduced) {
    proxy_.release(id);
    co_await end_leases(id);
    co_return introduced;
  }
  SupervisedSession& session = sessions_.at(id);
  session.watchers = std::make_unique<Jobs>();
  if (session.keeper) {
    session.watchers->spawn(end_when(session.keeper->sandbox_gone(), id, EndCause::sandbox_gone));
  }
  if (session.expires) {
    session.watchers->spawn(end_when(wall_time_reached(*session.expires), id, EndCause::expired));
  }
  publish("session_started", session, {{"resumed", resumed}});
  co_return {};
}

Result<> Sessions::check_room_for(const SupervisedSession& newcomer) const {
  if (find_by_name(newcomer.name) != nullptr) {
    return fail("there is a session named {} already", printable(newcomer.name));
  }
  // A quarter is kept for connections, without which no session could do anything or be told why.
  std::size_t held =
      descriptors_of_the_proxy + (descriptors_of_a_worker * proxy_.count()) + newcomer.descriptors;
  for (const auto& [id, session] : sessions_) held += session.descriptors;
  const std::size_t ceiling = descriptor_ceiling();
  if (sessions_.empty() || held <= ceiling / 4 * 3) return {};
  return fail(
      "the {} open sessions hold their share of the {} files that Postern may have open; end some, "
      "or raise its hard limit (`ulimit -Hn`, `LimitNOFILE`)",
      sessions_.size(), ceiling);
}

// It is listed from the moment that the proxy is told, so that later changes follow that message.
Task<Result<>> Sessions::introduce(SupervisedSession& newcomer, Admission admission) {
  const std::string id = newcomer.id;
  const bool resumed = admission.ledger == LedgerFile::resumed;
  if (closing_) co_return fail("Postern is stopping");
  if (resumed && !failed_.contains(id)) co_return no_session(id);
  if (!newcomer.approval_scope.empty()) {
    auto saved = read_saved_answers(state_);
    if (!saved) co_return pass(saved);
    newcomer.saved_answers = rules_of_scope(*saved, newcomer.approval_scope);
  }
  OpenSession message{.id = id,
                      .name = newcomer.name,
                      .labels = newcomer.labels,
                      .details = newcomer.details,
                      .policy = policy_of(newcomer),
                      .credentials = newcomer.credentials.for_proxy(),
                      .saved_answers = newcomer.saved_answers,
                      .ledger = admission.ledger,
                      .names = std::move(admission.names),
                      .expires = newcomer.expires,
                      .restraints = newcomer.restraints,
                      .frozen = newcomer.frozen};
  message.memory_limit = config_.daemon.session_memory.value_or(message.memory_limit);
  Descriptors descriptors;
  for (Exit& exit : admission.exits) {
    message.exits.push_back(std::move(exit.settings));
    descriptors.push_back(std::move(exit.socket));
  }
  if (admission.ledger_file) descriptors.push_back(std::move(admission.ledger_file));
  if (!resumed) {
    if (auto saved = save_now(newcomer, Durability::process); !saved) co_return saved;
  }
  auto stored = failed_.extract(id);
  proxy_.change_own_sockets(newcomer.host_listeners, {});
  sessions_.emplace(id, std::move(newcomer));
  auto pending = proxy_.of(id).call(message, std::move(descriptors));
  auto state = co_await pending;
  if (!sessions_.contains(id)) co_return no_session(id);
  SupervisedSession& session = sessions_.at(id);
  if (state) {
    session.policy_number = state->policy_number;
    session.frozen = session.frozen || state->frozen;
    co_return {};
  }
  proxy_.change_own_sockets({}, session.host_listeners);
  newcomer = std::move(sessions_.extract(id).mapped());
  failed_.insert(std::move(stored));
  session_left_.notify();
  co_return pass(state);
}

Task<> Sessions::end_when(Task<> due, std::string id, EndCause cause) {
  co_await due;
  // Not from here, since the session's end cancels this task.
  jobs_.spawn(end_unasked(std::move(id), cause));
}

Task<> Sessions::end_unasked(std::string id, EndCause cause) {
  std::ignore = co_await end(std::move(id), cause);
}

Task<Result<SessionSummary>> Sessions::end(std::string id, EndCause cause) {
  if (failed_.contains(id)) {
    if (auto removed = end_failed(id, cause); !removed) co_return pass(removed);
    co_return SessionSummary();
  }
  while (ending_.contains(id)) co_await session_left_;
  if (last_ended_ && last_ended_->first == id) co_return last_ended_->second;
  if (!sessions_.contains(id)) co_return no_session(id);
  const bool may_have_leases = !sessions_.at(id).credentials.placeholders.empty();
  auto summary = co_await dismiss(id, cause);
  const auto patience = may_have_leases ? lease_ending_patience : std::chrono::seconds(0);
  co_await within(patience, end_leases(std::move(id)));
  co_return summary;
}

Task<Result<SessionSummary>> Sessions::dismiss(std::string id, EndCause cause) {
  const auto gone = sessions_.extract(id);
  const SupervisedSession& session = gone.mapped();
  ending_.emplace(id, session.host_listeners);
  const bool is_stored = session.keeping != Keeping::none;
  const bool comes_back = is_stored && cause == EndCause::daemon_stopped;
  if (comes_back && unsaved_.contains(id)) std::ignore = save_now(session, Durability::power);
  unsaved_.erase(id);
  const EndSession message{id, boost::describe::enum_to_string(cause, "")};
  auto removed = is_stored && !comes_back ? store_.remove(id) : Result<>();
  auto pending = proxy_.call(message);
  auto summary = co_await pending;
  proxy_.release(id);
  if (summary) last_ended_.emplace(id, *summary);
  proxy_.change_own_sockets({}, session.host_listeners);
  ending_.erase(id);
  session_left_.notify();
  if (session.keeper && !comes_back) session.keeper->dismantle();
  if (removed && is_stored && !comes_back) removed = store_.sync();
  publish("session_ended", session, {{"cause", json::string_view(message.cause)}});
  if (!removed)
    co_return fail("it has ended, but a restart would bring it back: {}", removed.error().message);
  co_return summary;
}

Task<> Sessions::ended(std::string id) {
  while (sessions_.contains(id) || ending_.contains(id)) co_await session_left_;
}

Task<> Sessions::end_leases(std::string id) {
  const EndLeases message{std::move(id)};
  auto pending = broker_.call(message);
  // This fails only if the broker is gone, and its leases with it.
  std::ignore = co_await pending;
}

Task<> Sessions::drain() {
  closing_ = true;
  const DrainProxy message;
  auto pending = proxy_.call_all(message);
  std::ignore = co_await pending;
}

Task<> Sessions::end_all() {
  closing_ = true;
  Jobs revocations;
  while (!sessions_.empty()) {
    const std::string id = sessions_.begin()->first;
    std::ignore = co_await dismiss(id, EndCause::daemon_stopped);
    revocations.spawn(end_leases(id));
  }
  while (!ending_.empty()) co_await session_left_;
  co_await revocations.join();
}

}  // namespace postern
