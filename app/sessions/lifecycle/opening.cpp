#include "app/sessions/lifecycle/opening.hpp"

#include <sys/utsname.h>

#include "app/children/children.hpp"
#include "app/exits/adoption.hpp"
#include "app/exits/made_namespace.hpp"
#include "app/state/saved_answers.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/process/worker_threads.hpp"
#include "proxy/session/ledger.hpp"

namespace postern {
namespace {

constexpr std::size_t session_id_length = 16;  // 80 random bits
constexpr std::size_t descriptors_of_the_proxy = 32;
constexpr std::size_t descriptors_for_each_worker = descriptors_of_a_worker + 2;  // its channels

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
      .creation = std::move(request.creation),
      .added_allow = std::move(request.inherited.added_allow),
      .added_deny = std::move(request.inherited.added_deny),
      .credentials = {.placeholders = std::move(request.inherited.placeholders),
                      .history = std::move(request.inherited.credential_history)}};
  if (request.ttl) session.expires = session.started + *request.ttl;
  if (!request.tenant.empty()) {
    session.details["tenant"] = request.tenant;
    if (!session.approval_scope.empty())
      session.approval_scope = scope_of_tenant(request.tenant, session.approval_scope);
  }
  session.details.emplace("node", node_name());
  return session;
}

Result<> note_exits(SupervisedSession& session, const std::vector<Exit>& exits) {
  session.descriptors = exits.size() + 1;  // and the ledger
  session.host_listeners.clear();
  session.spare_exits.clear();
  for (const Exit& exit : exits) {
    if (session.keeping != Keeping::none) {
      auto spare = duplicate(exit.socket.get());
      if (!spare) return pass(spare);
      session.spare_exits.push_back({exit.settings, std::move(*spare)});
    }
    if (exit.settings.password) session.proxy_password = exit.settings.password->secret;
    if (!exit.on_host_network) continue;
    if (const auto local = local_endpoint(exit.socket.get())) {
      session.host_listeners.push_back(*local);
    }
  }
  return {};
}

// Before the session is stored, or a kill could leave one that never comes back.
Result<> fill_fresh_ledger(int file, const std::vector<Hostname>& inherited) {
  auto copy = duplicate(file);
  if (!copy) return pass(copy);
  auto ledger = Ledger::open(std::move(*copy), false);
  if (!ledger) return pass(ledger);
  const Ledger::NamesLock lock(*ledger);
  for (const Hostname& name : inherited) {
    if (auto added = ledger->add_name(name, lock); !added) return added;
  }
  return {};
}

}  // namespace

Task<Result<>> open_planned_exit(SupervisedSession& session, ExitOpening opening,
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

Task<Result<OpenedSession>> SessionOpening::open(SessionRequest request) {
  if (table_.is_closing()) co_return fail("Postern is stopping");
  SupervisedSession session = new_session(request);
  Admission admission{.exits = std::move(request.exits),
                      .names = std::move(request.inherited.names)};
  session.own_policy = std::move(request.policy);
  session.synthetic = request.inherited.synthetic.value_or(provisions_.config.network.synthetic);
  const std::string id = session.id;
  const auto note = store_.namespace_note(id);
  // Before the turn, so that a slow exit holds up no other session.
  Result<> admitted;
  if (session.exit) admitted = co_await make_missing_namespace(*session.exit, note);
  if (admitted) admitted = co_await open_planned_exit(session, ExitOpening::first, admission);
  if (session.keeping != Keeping::none) admission.ledger = LedgerFile::fresh;
  if (admitted) admitted = co_await take_in(session, std::move(admission));
  if (admitted) co_return OpenedSession{id, table_.at(id).credentials.enabled_placeholders()};
  if (session.keeper) session.keeper->dismantle();
  if (session.keeping != Keeping::none) std::ignore = store_.remove(id);
  co_await remove_noted_namespace(note);
  co_return pass(admitted);
}

Task<Result<>> SessionOpening::take_in(SupervisedSession& newcomer, Admission admission) {
  const std::string id = newcomer.id;
  const bool standby = admission.standby;
  if (auto noted = note_exits(newcomer, admission.exits); !noted) co_return noted;
  if (admission.ledger == LedgerFile::fresh) {
    auto file = co_await store_.open_ledger(id, admission.ledger);
    if (!file) co_return pass(file);
    auto filled = fill_fresh_ledger(file->get(), std::exchange(admission.names, {}));
    if (!filled) co_return filled;
    admission.ledger_file = std::move(*file);
  }
  const auto turn = co_await lender_.take_turn();
  if (auto room = check_room_for(newcomer); !room) co_return room;
  // A source that is out of order must not cost a running guest its session.
  const bool resumed = admission.ledger == LedgerFile::resumed;
  const bool check_sources = !resumed || newcomer.keeping == Keeping::with_serve_flags;
  auto lending = co_await lender_.ask(provisions_.terms_of(newcomer), check_sources);
  Result<> introduced;
  if (lending) {
    co_await proxy_.place(id);
    lender_.take_up(newcomer, *lending);
    introduced = co_await introduce(newcomer, std::move(admission));
  } else {
    introduced = pass(lending);
  }
  if (!introduced) {
    proxy_.release(id);
    co_await lender_.end_leases(id);
    co_return introduced;
  }
  SupervisedSession& session = table_.at(id);
  ending_.watch_sandbox(session);
  ending_.watch_expiry(session);
  if (!standby) table_.publish("session_started", session, {{"resumed", resumed}});
  co_return {};
}

Result<> SessionOpening::check_room_for(const SupervisedSession& newcomer) const {
  if (table_.find_by_name(newcomer.name) != nullptr) {
    return fail("there is a session named {} already", printable(newcomer.name));
  }
  // A quarter is kept for connections, without which no session could do anything or be told why.
  std::size_t held = descriptors_of_the_proxy + (descriptors_for_each_worker * proxy_.count()) +
                     newcomer.descriptors;
  for (const auto& [id, session] : table_.open()) held += session.descriptors;
  const std::size_t ceiling = descriptor_ceiling();
  if (table_.open().empty() || held <= ceiling / 4 * 3) return {};
  return fail(
      "the {} open sessions hold their share of the {} files that Postern may have open; end some, "
      "or raise its hard limit (`ulimit -Hn`, `LimitNOFILE`)",
      table_.open().size(), ceiling);
}

// It is listed from the moment that the proxy is told, so that later changes follow that message.
Task<Result<>> SessionOpening::introduce(SupervisedSession& newcomer, Admission admission) {
  const std::string id = newcomer.id;
  const bool resumed = admission.ledger == LedgerFile::resumed;
  if (table_.is_closing()) co_return fail("Postern is stopping");
  if (resumed && !admission.standby && !table_.failed().contains(id)) co_return no_session(id);
  if (!newcomer.approval_scope.empty()) {
    auto saved = read_saved_answers(state_);
    if (!saved) co_return pass(saved);
    newcomer.saved_answers = rules_of_scope(*saved, newcomer.approval_scope);
  }
  OpenSession message{.id = id,
                      .name = newcomer.name,
                      .labels = newcomer.labels,
                      .details = newcomer.details,
                      .policy = provisions_.terms_of(newcomer).policy(),
                      .credentials = newcomer.credentials.for_proxy(),
                      .saved_answers = newcomer.saved_answers,
                      .ledger = admission.ledger,
                      .names = std::move(admission.names),
                      .expires = newcomer.expires,
                      .restraints = newcomer.restraints,
                      .frozen = newcomer.frozen,
                      .synthetic = newcomer.synthetic};
  message.memory_limit = provisions_.config.daemon.session_memory.value_or(message.memory_limit);
  message.standby = admission.standby;
  Descriptors descriptors;
  for (Exit& exit : admission.exits) {
    message.exits.push_back(std::move(exit.settings));
    descriptors.push_back(std::move(exit.socket));
  }
  if (admission.ledger_file) descriptors.push_back(std::move(admission.ledger_file));
  if (!resumed) {
    if (auto saved = saver_.save_now(newcomer, Durability::process); !saved) co_return saved;
  }
  auto stored = table_.failed().extract(id);
  proxy_.change_own_sockets(newcomer.host_listeners, {});
  table_.open().emplace(id, std::move(newcomer));
  auto pending = proxy_.call(message, std::move(descriptors));
  auto state = co_await pending;
  if (!table_.is_open(id)) co_return no_session(id);
  SupervisedSession& session = table_.at(id);
  if (state) {
    session.policy_number = state->policy_number;
    session.frozen = session.frozen || state->frozen;
    co_return {};
  }
  newcomer = ending_.withdraw(id);
  table_.failed().insert(std::move(stored));
  co_return pass(state);
}

}  // namespace postern
