#include "app/takeover/takeover.hpp"

#include "app/api/socket.hpp"
#include "app/exits/adoption.hpp"
#include "app/output/output.hpp"
#include "app/state/saved_answers.hpp"
#include "app/takeover/succession.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds greeting_time{10};

Task<Result<Done>> loan_taken() {
  co_return Done{};
}

// The socket of a daemon that was killed is removed.
std::vector<UniqueFd> connect_to_daemons(const StateDirectory& state) {
  std::vector<UniqueFd> sockets;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(takeover_directory(state), error), end;
       !error && entry != end; entry.increment(error)) {
    auto socket = connect_unix(entry->path());
    if (!socket && errno == ECONNREFUSED) ::unlink(entry->path().c_str());
    if (socket && peer_user(socket->get()) == ::geteuid()) sockets.push_back(std::move(*socket));
  }
  return sockets;
}

}  // namespace

Task<Result<>> Takeover::greet() {
  for (UniqueFd& socket : connect_to_daemons(daemon_.sessions.state)) {
    auto greeted = co_await greet(std::move(socket));
    if (!greeted) co_return greeted;
  }
  if (!serving_) co_return fail("{}", cannot_hand_over);
  co_return {};
}

Task<Result<>> Takeover::greet(UniqueFd socket) {
  const auto link = std::make_shared<DaemonLink>(std::move(socket), "the running daemon");
  take_loans(link->channel());
  const GreetPredecessor greeting{
      takeover_version, std::chrono::floor<std::chrono::milliseconds>(started_.time_since_epoch())};
  auto reply = co_await within(greeting_time, link->channel().call(greeting));
  if (!reply) co_return fail("the daemon {} does not answer; is it suspended?", link->pid());
  // One that has just finished its last flow is no obstacle.
  if (!*reply) co_return link->is_closed() ? Result<>() : pass(*reply);
  if ((*reply)->retiring) {
    retiring_.push_back(link);
  } else {
    serving_ = link;
    session_ids_ = std::move((*reply)->session_ids);
  }
  co_return {};
}

template <class Message>
void Takeover::on_loan(Channel& predecessor, std::function<void(Message, Descriptors)> take) {
  predecessor.serve<Message>([take = std::move(take)](Message message, Descriptors fds) {
    take(std::move(message), std::move(fds));
    return loan_taken();
  });
}

void Takeover::take_loans(Channel& predecessor) {
  const auto only = [](Descriptors& fds) { return fds.empty() ? UniqueFd() : std::move(fds[0]); };
  on_loan<LentLock>(predecessor, [this, only](LentLock /*message*/, Descriptors fds) {
    daemon_.lock = only(fds);
  });
  on_loan<LentControlSocket>(predecessor, [this, only](LentControlSocket lent, Descriptors fds) {
    control_sockets_[lent.door] = {std::move(lent.path), only(fds)};
  });
  on_loan<LentExit>(predecessor, [this](LentExit lent, Descriptors fds) {
    lent_exit_ = {std::move(lent), std::move(fds)};
  });
  on_loan<PassedControlClient>(predecessor,
                               [this, only](PassedControlClient client, Descriptors fds) {
                                 daemon_.control.adopt(std::move(client), only(fds));
                               });
}

Task<Result<>> Takeover::take_sessions(std::optional<SessionRequest> from_flags) {
  Sessions& all = daemon_.sessions;
  from_flags_ = std::move(from_flags);
  all.ending.gate().close();
  auto taken = co_await try_to_take_sessions();
  if (taken) {
    all.ending.gate().open();
  } else {
    all.ending.gate().give_up();
    all.proxy.predecessors().forget_all();
    if (!made_from_flags_.empty()) std::ignore = all.store.remove(made_from_flags_);
    // The predecessor must not read the exits again while this daemon's proxy does.
    co_await all.ending.end_all();
  }
  serving_.reset();
  retiring_.clear();
  control_sockets_.clear();
  co_return taken;
}

Task<Result<>> Takeover::try_to_take_sessions() {
  Sessions& all = daemon_.sessions;
  read_.tenants = marks_of_tenants(all.state);
  if (auto loaded = all.provisions.tenants.load(); !loaded) co_return loaded;
  // The predecessor may be changing or ending one, so a failure counts only the second time.
  for (const auto& id : session_ids_) std::ignore = co_await stand_by(id);
  const HoldChanges holding;
  const auto held = co_await serving_->channel().call(holding);
  if (!held) co_return std::unexpected(held.error());
  auto done = co_await catch_up(*held);
  if (done) done = co_await open_from_flags();
  if (done) done = co_await take_charge(*held);
  if (done) co_await bring_predecessors_in_step(*held);
  co_return done;
}

Task<Result<>> Takeover::stand_by(std::string id) {
  Sessions& all = daemon_.sessions;
  read_.sessions[id] = mark_of_session(all.state, id);
  SupervisedSession session{.id = id, .name = id};
  Admission admission{.ledger = LedgerFile::resumed, .standby = true};
  Result<> done = all.store.load(session, all.provisions.config);
  const std::string name = session.name;
  if (done) done = co_await open_exit(session, admission);
  if (done) done = co_await all.opening.take_in(session, std::move(admission));
  if (done) co_return {};
  co_return fail("the session {} would not go on: {}", printable(name), done.error().message);
}

Task<Result<>> Takeover::open_exit(SupervisedSession& session, Admission& admission) {
  auto ledger = daemon_.sessions.store.share_ledger(session.id);
  if (!ledger) co_return pass(ledger);
  admission.ledger_file = std::move(*ledger);
  // Without `--listen`, it listens as it did.
  if (session.keeping == Keeping::with_serve_flags && from_flags_) {
    session.approval_scope = from_flags_->approval_scope;
    const auto kept = at_same_place(*from_flags_->exit, *session.exit);
    session.exit = kept.value_or(*from_flags_->exit);
    if (!kept) co_return co_await open_planned_exit(session, ExitOpening::first, admission);
  }
  if (!session.exit) co_return {};
  const BorrowExit message{session.id};
  const auto borrowed = co_await serving_->channel().call(message);
  if (!borrowed) co_return std::unexpected(borrowed.error());
  if (!*borrowed) co_return no_session(session.id);
  auto [lent, fds] = std::move(lent_exit_);
  auto opened = adopt_exit(*session.exit, std::move(lent.sockets), std::move(fds));
  if (!opened) co_return pass(opened);
  session.proxy_url = session.exit->proxy_url.value_or(lent.proxy_url);
  session.keeper = std::move(opened->keeper);
  admission.exits = std::move(opened->sockets);
  co_return {};
}

// Opens again whatever has changed since it was read.
Task<Result<>> Takeover::catch_up(const HeldSessions& held) {
  Sessions& all = daemon_.sessions;
  auto tenants = marks_of_tenants(all.state);
  if (tenants != read_.tenants) {
    if (auto loaded = all.provisions.tenants.load(); !loaded) co_return loaded;
  }
  const auto saved = read_saved_answers(all.state).value_or(std::vector<SavedAnswer>());
  const auto stale = all.table.ids_where([&](const SupervisedSession& session) {
    return !held.policy_numbers.contains(session.id) ||
           mark_of_session(all.state, session.id) != read_.sessions[session.id] ||
           tenants[session.tenant] != read_.tenants[session.tenant] ||
           (!session.approval_scope.empty() &&
            rules_of_scope(saved, session.approval_scope) != session.saved_answers);
  });
  for (const auto& id : stale) co_await all.ending.drop(id);
  for (const auto& entry : held.policy_numbers) {
    if (all.table.is_open(entry.first)) continue;
    auto opened = co_await stand_by(entry.first);
    if (!opened) co_return opened;
  }
  co_return {};
}

Task<Result<>> Takeover::open_from_flags() {
  const auto is_it = [](const SupervisedSession& each) {
    return each.keeping == Keeping::with_serve_flags;
  };
  if (!from_flags_ || !daemon_.sessions.table.ids_where(is_it).empty()) co_return {};
  auto opened = co_await daemon_.sessions.opening.open(std::move(*from_flags_));
  if (!opened) co_return pass(opened);
  made_from_flags_ = opened->id;
  co_return {};
}

Task<Result<>> Takeover::activate(SessionMemory memory) {
  SessionTable& table = daemon_.sessions.table;
  const ActivateSession message{std::move(memory.session_id), std::move(memory.memory)};
  const auto state = co_await daemon_.sessions.proxy.call(message);
  if (!state) co_return std::unexpected(state.error());
  table.at(message.session_id).policy_number = state->policy_number;
  table.at(message.session_id).frozen = state->frozen;
  co_return {};
}

Task<Result<>> Takeover::take_charge(const HeldSessions& held) {
  ProxyWorkers& proxy = daemon_.sessions.proxy;
  // Its event stream is about to be passed on.
  if (held.has_approver) daemon_.questions.expect_approver();
  const PauseExits pausing;
  auto memories = co_await serving_->channel().call(pausing);
  if (!memories) co_return pass(memories);
  std::vector<Task<Result<>>> activations;
  activations.reserve(memories->size());
  for (SessionMemory& memory : *memories) activations.push_back(activate(std::move(memory)));
  auto activated = co_await all_at_once(std::move(activations));
  if (!activated) co_return activated;

  // The older ones first, since they stop when the daemon that they follow lets go of them.
  const TakeCharge message;
  for (const auto& link : retiring_) proxy.add_predecessor(link);
  co_await proxy.predecessors().tell(message);
  proxy.add_predecessor(serving_);
  const auto agreed = co_await serving_->channel().call(message);
  if (!agreed) co_return std::unexpected(agreed.error());
  for (auto& [id, session] : daemon_.sessions.table.open()) {
    if (session.keeper) session.keeper->set_shared(false);
  }
  co_return {};
}

// This daemon's config may allow less than theirs.
Task<> Takeover::bring_predecessors_in_step(const HeldSessions& held) {
  Sessions& all = daemon_.sessions;
  const auto changed = all.table.ids_where([&held](const SupervisedSession& session) {
    const auto before = held.policy_numbers.find(session.id);
    return before != held.policy_numbers.end() && before->second != session.policy_number;
  });
  Jobs telling;
  telling.spawn(all.proxy.share_network());
  for (const auto& id : changed) telling.spawn(all.sender.send_to_predecessors(id));
  co_await telling.join();
}

// The config may have given them new credentials, whose placeholders must last.
Task<> Takeover::store_sessions() {
  for (const auto& entry : std::exchange(read_.sessions, {})) {
    std::ignore = daemon_.sessions.saver.store_change(entry.first, Durability::process);
    co_await next_turn();
  }
}

}  // namespace postern
