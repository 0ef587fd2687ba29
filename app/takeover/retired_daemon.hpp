// A daemon that has been taken over. Its sessions leave its table, so that nothing here changes or
// stores them any more, and its proxy finishes their flows as the successor directs.
#pragma once

#include "app/control/sockets.hpp"

namespace postern {

// What a takeover moves, on either side.
struct DaemonParts {
  Sessions& sessions;
  QuestionBoard& questions;
  ControlSockets& control;
  UniqueFd& lock;
};

class RetiredDaemon {
 public:
  explicit RetiredDaemon(DaemonParts daemon);

  // What the proxy announces then waits for the outcome: `call_off` or `begin`.
  void prepare();
  void call_off();
  void begin(std::shared_ptr<DaemonLink> successor);
  // That daemon has taken over from the successor.
  void follow(std::shared_ptr<DaemonLink> successor);

  Task<Result<>> finished();
  Task<> end_sessions();

 private:
  template <class Message>
  void obey(DaemonLink& successor);
  template <class Message>
  Task<Result<typename Message::Reply>> read_and_obey(json::value text,
                                                      const RuleSetReceiver& rule_sets);
  template <class Message>
  Task<Result<typename Message::Reply>> obey(Message message);
  Task<Result<PolicyNumber>> obey(UpdatePolicy message);
  Task<Result<SessionSummary>> obey(EndSession message);
  Task<Result<Withdrawal>> obey(WithdrawCredential message);
  Task<Result<Done>> obey(FollowNetwork message);
  Task<> give_back_lost(std::string id);

  template <class Message>
  void ask_successor_for();
  template <class Message>
  Task<Result<typename Message::Reply>> ask_successor(Message message);
  Task<Result<Done>> share(SessionLearned learned);
  Task<> pass_client(PassedControlClient client, UniqueFd socket);
  void announce(ProxyNews news);
  Task<> watch(std::shared_ptr<DaemonLink> successor);
  Task<> finish_work();

  DaemonParts daemon_;
  SessionTable::Open sessions_;
  std::vector<std::shared_ptr<DaemonLink>> successors_;  // the last is in charge
  Gate decided_;
  std::vector<ProxyNews> held_news_;
  std::map<std::string, ProxyNews> open_questions_;  // for the next successor
  std::optional<Result<>> outcome_;
  Signal ended_;
  Jobs revocations_;
  Jobs jobs_;
};

}  // namespace postern
