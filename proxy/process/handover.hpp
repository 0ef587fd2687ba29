// One worker's part in a takeover, as the predecessor's or as the successor's.
#pragma once

#include "proxy/ipc/takeover_messages.hpp"
#include "proxy/process/drain.hpp"

namespace postern {

class WorkerHandover {
 public:
  // Serves the messages from now on.
  WorkerHandover(Channel& supervisor, LiveSessions& sessions);

 private:
  template <class Message>
  void serve(Channel& supervisor);

  Task<Result<std::vector<SessionMemory>>> answer(PauseExits message);
  Task<Result<Done>> answer(ResumeExits message);
  Task<Result<Done>> answer(RetireSessions message);
  Task<Result<SessionState>> answer(ActivateSession message);
  Task<Result<Done>> answer(SessionLearned message);

  LiveSessions& sessions_;
};

}  // namespace postern
