#include "app/takeover/retired_daemon.hpp"

#include <algorithm>

#include "app/output/output.hpp"
#include "proxy/ipc/known_hosts_messages.hpp"

namespace postern {
namespace {

// A message as it came, so that one from a later release can be checked for what it would lose.
template <class Message>
struct Unread {
  static constexpr std::string_view type = Message::type;
  using Reply = Message::Reply;
  json::value text;
};

bool says_nothing(const json::value& value) {
  return value.is_null() || value == false || value == 0 || value == "" || value == json::array() ||
         value == json::object();
}

bool keeps_all_of(const json::value& kept, const json::value& given) {
  if (given.is_object()) {
    return std::ranges::all_of(given.get_object(), [&kept](const json::key_value_pair& member) {
      return says_nothing(member.value()) ||
             keeps_all_of(json_member(kept, member.key()), member.value());
    });
  }
  if (!given.is_array() || !kept.is_array()) return kept == given;
  return std::ranges::equal(kept.get_array(), given.get_array(), keeps_all_of);
}

}  // namespace

template <class Message>
struct JsonCodec<Unread<Message>> {
  static Result<Unread<Message>> decode(const json::value& text) { return Unread<Message>{text}; }
};

RetiredDaemon::RetiredDaemon(DaemonParts daemon) : daemon_(daemon) {
  daemon.sessions.proxy.serve<SessionLearned>(
      [this](SessionLearned learned, const Descriptors& /*fds*/) {
        return share(std::move(learned));
      });
}

void RetiredDaemon::prepare() {
  decided_.close();
  daemon_.sessions.proxy.divert_news([this](ProxyNews news) { announce(std::move(news)); });
}

void RetiredDaemon::call_off() {
  decided_.open();
  daemon_.sessions.proxy.divert_news(nullptr);
  for (const ProxyNews& news : std::exchange(held_news_, {})) daemon_.sessions.proxy.hear(news);
}

void RetiredDaemon::begin(std::shared_ptr<DaemonLink> successor) {
  Sessions& all = daemon_.sessions;
  for (const Question& question : daemon_.questions.take_all()) {
    // Whoever has the others announces them.
    if (all.proxy.predecessors().has_question(question.id)) continue;
    open_questions_[question.id] = {std::string(Question::type), to_json(question)};
  }
  all.proxy.predecessors().forget_all();
  all.resuming.stop_retrying();
  all.ending.gate().give_up();
  all.table.failed().clear();
  sessions_ = std::exchange(all.table.open(), {});
  for (auto& [id, session] : sessions_) {
    session.watchers.reset();
    session.expiry.reset();
    session.spare_exits.clear();
    if (session.keeper) session.keeper->set_shared(true);
    session.keeper.reset();
  }
  daemon_.lock.reset();
  ask_successor_for<FindHostKeys>();
  ask_successor_for<GetSandboxSetup>();
  follow(std::move(successor));
  for (ProxyNews& news : std::exchange(held_news_, {})) announce(std::move(news));
  decided_.give_up();
  jobs_.spawn(finish_work());
}

void RetiredDaemon::follow(std::shared_ptr<DaemonLink> successor) {
  Channel& channel = successor->channel();
  obey<UpdatePolicy>(*successor);
  obey<FreezeSession>(*successor);
  obey<AmendSession>(*successor);
  obey<ForgetAnswers>(*successor);
  obey<EndSession>(*successor);
  obey<AnswerQuestion>(*successor);
  obey<SessionLearned>(*successor);
  obey<ReportUsage>(*successor);
  obey<WithdrawCredential>(*successor);
  obey<FollowNetwork>(*successor);
  channel.on<ChangeOwnSockets>([this](const ChangeOwnSockets& change) {
    daemon_.sessions.proxy.change_own_sockets(change.added, change.removed);
  });
  for (const auto& [id, question] : open_questions_) channel.notify(question);
  successors_.push_back(successor);
  jobs_.spawn(watch(std::move(successor)));
}

Task<> RetiredDaemon::watch(std::shared_ptr<DaemonLink> successor) {
  co_await successor->channel().closed();
  std::erase(successors_, successor);
  if (!successors_.empty() || outcome_) co_return;
  outcome_ = fail("the successor has stopped, so this daemon closes its last flows");
  ended_.notify();
}

Task<> RetiredDaemon::finish_work() {
  const RetireSessions message;
  Jobs parts;
  parts.spawn(daemon_.control.hand_over([this](PassedControlClient client, UniqueFd socket) {
    return pass_client(std::move(client), std::move(socket));
  }));
  auto pending = daemon_.sessions.proxy.call_all(message);
  const auto retired = co_await pending;
  co_await parts.join();
  if (!outcome_) outcome_ = retired ? Result<>() : std::unexpected(retired.error());
  ended_.notify();
}

Task<Result<>> RetiredDaemon::finished() {
  while (!outcome_) co_await ended_;
  co_return *outcome_;
}

Task<> RetiredDaemon::end_sessions() {
  while (!sessions_.empty()) {
    const EndSession message{sessions_.begin()->first, "daemon_stopped"};
    std::ignore = co_await obey(message);
  }
  co_await revocations_.join();
}

void RetiredDaemon::announce(ProxyNews news) {
  if (successors_.empty()) {
    held_news_.push_back(std::move(news));
    return;
  }
  successors_.back()->channel().notify(news);
  const auto id = from_json<std::string>(json_member(news.body, "id")).value_or("");
  if (news.kind == QuestionClosed::type) open_questions_.erase(id);
  if (news.kind == Question::type) open_questions_[id] = std::move(news);
}

template <class Message>
void RetiredDaemon::ask_successor_for() {
  daemon_.sessions.proxy.serve<Message>([this](Message message, const Descriptors& /*fds*/) {
    return ask_successor(std::move(message));
  });
}

template <class Message>
Task<Result<typename Message::Reply>> RetiredDaemon::ask_successor(Message message) {
  if (successors_.empty()) co_return fail("the successor has stopped");
  const auto successor = successors_.back();
  co_return co_await successor->channel().call(message);
}

// From this daemon's proxy, or from a predecessor's.
Task<Result<Done>> RetiredDaemon::share(SessionLearned learned) {
  const auto is_in_charge = co_await decided_.enter();
  auto pending =
      is_in_charge ? daemon_.sessions.proxy.call(learned) : ask_successor(std::move(learned));
  co_return co_await pending;
}

Task<> RetiredDaemon::pass_client(PassedControlClient client, UniqueFd socket) {
  if (successors_.empty()) co_return;
  const auto successor = successors_.back();
  Descriptors sockets;
  sockets.push_back(std::move(socket));
  auto pending = successor->channel().call(client, std::move(sockets));
  // A failure closes the connection.
  std::ignore = co_await pending;
}

template <class Message>
void RetiredDaemon::obey(DaemonLink& successor) {
  successor.channel().serve<Unread<Message>>(
      [this, &successor](Unread<Message> message, const Descriptors& /*fds*/) {
        return read_and_obey<Message>(std::move(message.text), successor.received_rules());
      });
}

// What it can't read may take something away, so the flows that it is about are closed.
template <class Message>
Task<Result<typename Message::Reply>> RetiredDaemon::read_and_obey(
    json::value text, const RuleSetReceiver& rule_sets) {
  auto message = from_json<Message>(text);
  if constexpr (std::same_as<Message, UpdatePolicy>) {
    auto known = message ? rule_sets.resolve(message->policy) : Result<>();
    if (!known) message = pass(known);
  }
  if (message && keeps_all_of(to_json(*message), text))
    co_return co_await obey(std::move(*message));
  if (const auto id = from_json<std::string>(json_member(text, "session_id"))) {
    const EndSession ending{*id, "daemon_stopped"};
    std::ignore = co_await obey(ending);
  } else if (!outcome_) {
    outcome_ = fail("this daemon cannot read a change by its successor, and closes its last flows");
    ended_.notify();
  }
  co_return fail("this release cannot read it");
}

template <class Message>
Task<Result<typename Message::Reply>> RetiredDaemon::obey(Message message) {
  const auto id = std::optional<std::string>(message.session_id).value_or("");
  if (!sessions_.contains(id)) co_return no_session(id);
  co_return co_await daemon_.sessions.proxy.of(id).call(message);
}

Task<Result<PolicyNumber>> RetiredDaemon::obey(UpdatePolicy message) {
  const auto found = sessions_.find(message.session_id);
  if (found == sessions_.end()) co_return no_session(message.session_id);
  HeldCredentials& held = found->second.credentials;
  bool has_lost_one = false;
  for (const auto& entry : held.enabled) {
    // One that the session has lost stays under its name, to guard its hosts.
    const auto is_it = [&entry](const SessionCredential& kept) {
      return kept.scope.name == entry.first && kept.standing != CredentialStanding::absent;
    };
    if (std::ranges::any_of(message.credentials, is_it)) continue;
    has_lost_one |= !std::exchange(held.history.marks[entry.first].revoked, true);
  }
  if (has_lost_one) revocations_.spawn(give_back_lost(message.session_id));
  co_return co_await daemon_.sessions.proxy.call(message);
}

Task<> RetiredDaemon::give_back_lost(std::string id) {
  const auto found = sessions_.find(id);
  if (found == sessions_.end()) co_return;
  Sessions& all = daemon_.sessions;
  // This fails only if the broker is gone, and its leases with it.
  std::ignore = co_await all.lender.ask(all.provisions.terms_of(found->second), false);
}

Task<Result<SessionSummary>> RetiredDaemon::obey(EndSession message) {
  if (sessions_.erase(message.session_id) == 0) co_return no_session(message.session_id);
  auto summary = co_await daemon_.sessions.proxy.call(message);
  revocations_.spawn(daemon_.sessions.lender.end_leases(message.session_id));
  co_return summary;
}

Task<Result<Withdrawal>> RetiredDaemon::obey(WithdrawCredential message) {
  co_return co_await daemon_.sessions.broker.call(message);
}

Task<Result<Done>> RetiredDaemon::obey(FollowNetwork message) {
  auto followed = co_await daemon_.sessions.proxy.follow(std::move(message));
  if (!followed) co_return pass(followed);
  co_return Done{};
}

}  // namespace postern
