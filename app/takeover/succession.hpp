// A daemon's side of its being taken over. It lends a successor its sockets while it goes on
// serving, holds still for the last step, and goes back to serving if the successor fails.
#pragma once

#include "app/takeover/retired_daemon.hpp"

namespace postern {

// Where the daemons of a state directory wait for successors.
std::filesystem::path takeover_directory(const StateDirectory& state);

class Succession {
 public:
  explicit Succession(DaemonParts daemon);

  Result<> listen();
  // Takes no successor from now on, and drops one that is under way.
  void stop_listening();
  // A successor reads the config and the CA once, so one that has started would undo their change.
  void outdate_successors() { outdated_before_ = Clock::now(); }

  // Finishes when a successor has taken charge, and gives its pid.
  Task<pid_t> handed_over();
  // From then on. Fails if no successor is left to say what the sessions may do.
  Task<Result<>> flows_finished() { return retired_.finished(); }
  Task<> end_sessions() { return retired_.end_sessions(); }

 private:
  // One successor's connection.
  struct Candidate {
    Clock::time_point started = Clock::now();
    Lender::Turn turn;
    bool is_holding = false;
    Signal hold_began;
    std::shared_ptr<DaemonLink> link;  // last, since its handlers use the rest
  };

  Task<> accept_successors(UniqueFd socket);
  Task<> attend(UniqueFd client);
  template <class Message>
  void serve(Candidate& candidate);
  static Task<> kill_when_slow(Candidate& candidate);
  Task<> serve_on();

  Task<Result<Introduction>> answer(Candidate& candidate, GreetPredecessor message);
  Task<Result<bool>> answer(Candidate& candidate, BorrowExit message);
  Task<Result<HeldSessions>> answer(Candidate& candidate, HoldChanges message);
  Task<Result<std::vector<SessionMemory>>> answer(Candidate& candidate, PauseExits message);
  Task<Result<Done>> answer(Candidate& candidate, TakeCharge message);
  Task<> come_to_rest(Candidate& candidate);
  Result<> check_turn_of(const Candidate& candidate) const;

  DaemonParts daemon_;
  RetiredDaemon retired_;
  Clock::time_point outdated_before_;
  SessionEvents::Subscription subscription_;
  Candidate* under_way_ = nullptr;
  bool exits_paused_ = false;
  std::optional<pid_t> successor_;
  Signal charge_taken_;
  Lender::Turn last_turn_;  // kept, so that no change that waits for one ever begins
  std::unique_ptr<ExitKeeper> socket_file_;
  Jobs attending_;
  Jobs accepting_;
};

}  // namespace postern
