// A successor's side of `serve --takeover`. Until its predecessor agrees to the last step, it
// changes nothing that the predecessor relies on.
#pragma once

#include "app/takeover/retired_daemon.hpp"
#include "app/takeover/stored_marks.hpp"

namespace postern {

class Takeover {
 public:
  Takeover(DaemonParts daemon, Clock::time_point started) : daemon_(daemon), started_(started) {}
  Takeover(const Takeover&) = delete;
  Takeover& operator=(const Takeover&) = delete;

  // Finds the running daemon, and borrows its lock and control sockets.
  Task<Result<>> greet();
  LentControlSockets& control_sockets() { return control_sockets_; }
  pid_t predecessor() const { return serving_->pid(); }

  // Opens its sessions here, and takes charge of them. A failure leaves it serving.
  Task<Result<>> take_sessions(std::optional<SessionRequest> from_flags);
  // Once this daemon serves.
  Task<> store_sessions();

 private:
  Task<Result<>> greet(UniqueFd socket);
  void take_loans(Channel& predecessor);
  template <class Message>
  void on_loan(Channel& predecessor, std::function<void(Message, Descriptors)> take);
  Task<Result<>> stand_by(std::string id);
  Task<Result<>> open_exit(SupervisedSession& session, Admission& admission);
  Task<Result<>> catch_up(const HeldSessions& held);
  Task<Result<>> open_from_flags();
  Task<Result<>> activate(SessionMemory memory);
  Task<Result<>> take_charge(const HeldSessions& held);
  Task<Result<>> try_to_take_sessions();
  Task<> bring_predecessors_in_step(const HeldSessions& held);

  DaemonParts daemon_;
  Clock::time_point started_;
  std::shared_ptr<DaemonLink> serving_;
  std::vector<std::shared_ptr<DaemonLink>> retiring_;
  std::vector<std::string> session_ids_;
  LentControlSockets control_sockets_;
  std::pair<LentExit, Descriptors> lent_exit_;
  std::optional<SessionRequest> from_flags_;
  std::string made_from_flags_;  // its id, if the predecessor had no such session
  StoredMarks read_;
};

}  // namespace postern
