// How sessions begin, come back after a restart, and end.
#include <sys/utsname.h>

#include "app/commands/command.hpp"
#include "app/supervisor/saved_answers.hpp"
#include "app/supervisor/sessions.hpp"
#include "broker/messages.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/text.hpp"
#include "proxy/net/sockets.hpp"

namespace postern {
namespace {

constexpr std::size_t session_id_length = 16;  // 80 random bits

std::string node_name() {
  utsname system{};
  ::uname(&system);
  return printable(system.nodename);
}

SupervisedSession new_session(SessionRequest& request) {
  SupervisedSession session{.id = random_id(session_id_length),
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
                            .known_placeholders = std::move(request.inherited.placeholders)};
  if (request.ttl) session.expires = session.started + *request.ttl;
  if (!request.tenant.empty()) {
    session.details["tenant"] = request.tenant;
    // Tenants that choose the same scope must not share answers.
    if (!session.approval_scope.empty()) session.approval_scope.insert(0, request.tenant + ":");
  }
  session.details.emplace("node", node_name());
  return session;
}

Task<Result<std::vector<Exit>>> open_planned_exit(SupervisedSession& session, ExitPlan plan,
                                                  ExitOpening opening) {
  auto opened = co_await open_exit(std::move(plan), opening);
  if (!opened) co_return pass(opened);
  session.exit = std::move(opened->plan);
  session.proxy_url = std::move(opened->proxy_url);
  session.keeper = std::move(opened->keeper);
  for (auto& [key, value] : opened->details) session.details[key] = std::move(value);
  co_return std::move(opened->sockets);
}

void note_exits(SupervisedSession& session, const std::vector<Exit>& exits) {
  for (const Exit& exit : exits) {
    if (exit.settings.password) session.proxy_password = exit.settings.password->secret;
    if (!exit.on_host_network) continue;
    if (const auto local = local_endpoint(exit.socket.get())) {
      session.host_listeners.push_back(*local);
    }
  }
}

}  // namespace

Task<Result<OpenedSession>> Sessions::open(SessionRequest request) {
  if (closing_) co_return fail("Postern is stopping");
  SupervisedSession session = new_session(request);
  Admission admission{.exits = std::move(request.exits),
                      .names = std::move(request.inherited.names)};
  if (request.policy) {
    auto policy = read_policy(std::move(*request.policy), session.tenant);
    if (!policy) co_return pass(policy);
    session.own_policy = std::move(*policy);
  }
  // Before the turn, so that a slow exit holds up no revocation.
  if (session.exit) {
    auto exits = co_await open_planned_exit(session, *session.exit, ExitOpening::first);
    if (!exits) co_return pass(exits);
    admission.exits = std::move(*exits);
  }
  if (session.keeping != Keeping::none) admission.ledger = LedgerFile::fresh;
  const std::string id = session.id;
  auto admitted = co_await admit(session, std::move(admission));
  if (admitted) {
    const SupervisedSession& opened = sessions_.at(id);
    co_return OpenedSession{id, opened.placeholders, opened.details};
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
  if (closing_) co_return fail("Postern is stopping");
  if (find_by_name(newcomer.name) != nullptr) {
    co_return fail("there is a session named {} already", printable(newcomer.name));
  }
  if (!newcomer.approval_scope.empty()) {
    auto saved = read_saved_answers(state_);
    if (!saved) co_return pass(saved);
    newcomer.saved_answers = rules_of_scope(*saved, newcomer.approval_scope);
  }
  // Listed first, because the proxy may ask a question before its reply is read.
  SupervisedSession& session = sessions_.emplace(id, std::move(newcomer)).first->second;
  proxy_.change_own_sockets(session.host_listeners, {});
  const bool resumed = admission.ledger == LedgerFile::resumed;
  if (auto introduced = co_await introduce(session, std::move(admission)); !introduced) {
    newcomer = std::move(sessions_.extract(id).mapped());
    proxy_.release(id);
    proxy_.change_own_sockets({}, newcomer.host_listeners);
    co_await end_leases(id);
    co_return introduced;
  }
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

Task<Result<>> Sessions::introduce(SupervisedSession& session, Admission admission) {
  // A source that is out of order must not cost a running guest its session.
  const bool resumed = admission.ledger == LedgerFile::resumed;
  const bool check_sources = !resumed || session.keeping == Keeping::with_serve_flags;
  if (auto enabled = co_await enable_credentials(session, check_sources); !enabled)
    co_return enabled;
  OpenSession message{.id = session.id,
                      .name = session.name,
                      .labels = session.labels,
                      .details = session.details,
                      .policy = policy_of(session),
                      .credentials = credentials_of(session),
                      .saved_answers = session.saved_answers,
                      .ledger = admission.ledger,
                      .names = std::move(admission.names)};
  message.memory_limit = config_.daemon.session_memory.value_or(message.memory_limit);
  Descriptors descriptors;
  for (Exit& exit : admission.exits) {
    message.exits.push_back(std::move(exit.settings));
    descriptors.push_back(std::move(exit.socket));
  }
  if (admission.ledger_file) {
    descriptors.push_back(std::move(admission.ledger_file));
    if (auto saved = store_.save(session, SessionStore::Durability::process); !saved)
      co_return saved;
  }
  co_await proxy_.place(session.id);
  auto pending = proxy_.of(session.id).call(message, std::move(descriptors));
  auto state = co_await pending;
  if (!state) co_return pass(state);
  session.policy_number = state->policy_number;
  session.frozen = session.frozen || state->frozen;
  co_return {};
}

Task<Result<>> Sessions::resume_all(std::optional<SessionRequest> from_flags) {
  for (const Error& problem : tenants_.load()) warn(problem.message);
  auto ids = store_.list_ids();
  if (!ids) co_return pass(ids);
  for (const std::string& id : *ids) {
    auto session = store_.load(id, config_);
    if (session && session->keeping == Keeping::with_serve_flags) {
      auto taken = co_await resume_with_flags(std::move(*session), from_flags);
      if (!taken) co_return taken;
      continue;
    }
    Result<> resumed;
    if (session) {
      resumed = co_await resume(*session);
    } else {
      resumed = pass(session);
    }
    if (resumed) continue;
    // That is no fault of this session's, or of those after it.
    auto either_stopped = race(proxy_.failure(), broker_.closed());
    const auto stopped = co_await within(std::chrono::milliseconds(1), std::move(either_stopped));
    if (stopped) co_return std::unexpected(*stopped);
    warn(fmt::format("the session {} did not come back: {}; it is kept as {}",
                     session ? printable(session->name) : id, resumed.error().message,
                     store_.set_aside(id).native()));
  }
  if (!from_flags) co_return {};
  auto opened = co_await open(std::move(*from_flags));
  if (!opened) co_return pass(opened);
  co_return {};
}

// The flags say where it listens now, or that it is no longer wanted.
Task<Result<>> Sessions::resume_with_flags(SupervisedSession session,
                                           std::optional<SessionRequest>& from_flags) {
  if (!from_flags) co_return store_.remove(session.id);
  session.exit = std::move(from_flags->exit);
  session.approval_scope = from_flags->approval_scope;
  from_flags.reset();
  co_return co_await resume(session);
}

Task<Result<>> Sessions::resume(SupervisedSession& session) {
  auto ledger = co_await store_.open_ledger(session.id, LedgerFile::resumed);
  if (!ledger) co_return pass(ledger);
  Admission admission{.ledger = LedgerFile::resumed, .ledger_file = std::move(*ledger)};
  const bool expired = session.expires && *session.expires <= wall_now();
  if (session.exit) {
    auto exits = co_await open_planned_exit(session, *session.exit, ExitOpening::after_restart);
    if (!exits && !expired) co_return pass(exits);
    // Opened even so, for its keeper to dismantle.
    if (!expired) admission.exits = std::move(*exits);
  }
  const std::string id = session.id;
  auto admitted = co_await admit(session, std::move(admission));
  if (admitted && expired) std::ignore = co_await end(id, EndCause::expired);
  co_return admitted;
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
  if (last_ended_ && last_ended_->first == id) co_return last_ended_->second;
  // Outside the turn, so that a slow issuer holds up no other session's change.
  auto summary = co_await dismiss(id, cause);
  co_await end_leases(std::move(id));
  co_return summary;
}

Task<Result<SessionSummary>> Sessions::dismiss(std::string id, EndCause cause) {
  const Turn turn = co_await take_turn();
  if (last_ended_ && last_ended_->first == id) co_return last_ended_->second;
  const auto gone = sessions_.extract(id);
  if (gone.empty()) co_return no_session(id);
  const SupervisedSession& session = gone.mapped();
  const bool is_stored = session.keeping != Keeping::none;
  const bool comes_back = is_stored && cause == EndCause::daemon_stopped;
  const EndSession message{id, boost::describe::enum_to_string(cause, "")};
  const auto removed = is_stored && !comes_back ? store_.remove(id) : Result<>();
  auto pending = proxy_.call(message);
  auto summary = co_await pending;
  proxy_.release(id);
  if (summary) {
    ended_usage_.add(summary->usage);
    last_ended_.emplace(id, *summary);
  }
  proxy_.change_own_sockets({}, session.host_listeners);
  if (session.keeper && !comes_back) session.keeper->dismantle();
  if (is_stored && !comes_back) store_.sync();
  publish("session_ended", session, {{"cause", json::string_view(message.cause)}});
  if (!removed)
    co_return fail("it has ended, but a restart would bring it back: {}", removed.error().message);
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
  co_await revocations.join();
}

}  // namespace postern
