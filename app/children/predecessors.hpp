// The daemons that this one has taken over from, while they finish their flows. Whatever takes
// something from a session is passed on to them, and one that does not obey is killed.
#pragma once

#include <set>

#include <boost/mp11/algorithm.hpp>

#include "app/children/daemon_link.hpp"
#include "app/children/takeover_protocol.hpp"
#include "proxy/ipc/broker_messages.hpp"
#include "proxy/ipc/upkeep_messages.hpp"

namespace postern {

class Predecessors {
 public:
  // `hear` takes their proxies' news.
  explicit Predecessors(std::function<void(const ProxyNews&)> hear) : hear_(std::move(hear)) {}

  // Before it is told to follow this daemon.
  void add(std::shared_ptr<DaemonLink> link);
  // They follow another daemon now.
  void forget_all();
  bool empty() const { return all_.empty(); }
  Task<> all_gone();

  // Gives the replies of those that gave one.
  template <class Message>
  Task<std::vector<typename Message::Reply>> tell(Message message) {
    std::vector<typename Message::Reply> replies;
    Jobs calls;
    for (const auto& each : all_) calls.spawn(collect(each, message, replies));
    co_await calls.join();
    co_return replies;
  }

  template <class Message>
  void notify(const Message& message) {
    for (const auto& each : all_) each->link->channel().notify(message);
  }

  template <class Message>
  static constexpr bool passes_on = boost::mp11::mp_contains<
      boost::mp11::mp_list<UpdatePolicy, FreezeSession, AmendSession, ForgetAnswers, EndSession,
                           AnswerQuestion, ReportUsage>,
      Message>::value;

  // Gives the reply of this daemon's own process, once the predecessors have obeyed too.
  template <class Reply, class Message>
  Task<Result<Reply>> alongside(Task<Result<Reply>> own, Message message) {
    std::vector<Reply> theirs;
    Jobs calls;
    for (const auto& each : all_) calls.spawn(collect(each, message, theirs));
    auto reply = co_await own;
    co_await calls.join();
    for (const Reply& each : theirs) {
      if (reply) merge(*reply, each);
    }
    co_return reply;
  }
  // Only the one that has the question hears of it.
  Task<Result<AnswerOutcome>> alongside(Task<Result<AnswerOutcome>> own, AnswerQuestion message);

  // Passes on the answers that hold something back, since a no closes what a `once` let through.
  void restrain(const std::string& session_id, const OwnAnswers& restraints);

  bool has_question(const std::string& id) const { return asker_of(id) != nullptr; }

 private:
  struct Predecessor {
    std::shared_ptr<DaemonLink> link;
    std::set<std::string> questions;
    std::size_t open_calls = 0;
    Clock::time_point last_heard;
    Signal called;
  };
  using Ref = std::shared_ptr<Predecessor>;

  // While it lives, the predecessor owes a reply.
  class OpenCall {
   public:
    explicit OpenCall(Predecessor& called);
    OpenCall(const OpenCall&) = delete;
    OpenCall& operator=(const OpenCall&) = delete;
    ~OpenCall();

   private:
    Predecessor& called_;
  };

  template <class Message>
  static Task<> collect(Ref to, const Message& message,
                        std::vector<typename Message::Reply>& replies) {
    // An issuer may take its time over a revocation.
    std::optional<OpenCall> owed;
    if constexpr (!std::same_as<Message, WithdrawCredential>) owed.emplace(*to);
    auto reply = co_await to->link->sent_rules().call(message);
    if (reply) replies.push_back(std::move(*reply));
  }

  template <class Reply>
  static void merge(Reply& /*own*/, const Reply& /*theirs*/) {}
  static void merge(SessionUsage& own, const SessionUsage& theirs);
  static void merge(SessionSummary& own, const SessionSummary& theirs);
  static void merge(Withdrawal& own, const Withdrawal& theirs);

  Task<> pass_down(SessionLearned message);
  Ref asker_of(const std::string& question_id) const;
  Task<> attend(Ref predecessor);
  static Task<> kill_when_stuck(Predecessor& predecessor);
  void take_news(Predecessor& from, const ProxyNews& news);

  std::function<void(const ProxyNews&)> hear_;
  std::vector<Ref> all_;
  Signal one_left_;
  Jobs attending_;
  Jobs restraining_;
};

}  // namespace postern
