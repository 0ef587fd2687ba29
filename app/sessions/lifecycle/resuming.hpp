// How stored sessions come back after a restart, at once or when they can.
#pragma once

#include "app/sessions/lifecycle/opening.hpp"

namespace postern {

class SessionResuming {
 public:
  SessionResuming(SessionTable& table, const Config& config, const SessionStore& store,
                  SessionSaver& saver, SessionOpening& opening, SessionEnding& ending,
                  ProxyWorkers& proxy, Channel& broker)
      : table_(table),
        config_(config),
        store_(store),
        saver_(saver),
        opening_(opening),
        ending_(ending),
        proxy_(proxy),
        broker_(broker) {}

  // Opens the stored sessions that are not open, and the one that `serve`'s flags ask for. Only
  // that one must succeed: the others are listed as failed, and tried again.
  Task<Result<>> resume_all(std::optional<SessionRequest> from_flags);
  void stop_retrying() { jobs_.cancel(); }
  // How many tries have failed.
  std::uint64_t failures() const { return failures_; }

 private:
  Task<Result<>> read_again(FailedSession& stored) const;
  Task<Result<>> resume(std::shared_ptr<FailedSession> stored);
  void note_failure(FailedSession& stored, Error cause);
  Task<> retry_failed();

  SessionTable& table_;
  const Config& config_;
  const SessionStore& store_;
  SessionSaver& saver_;
  SessionOpening& opening_;
  SessionEnding& ending_;
  ProxyWorkers& proxy_;
  Channel& broker_;
  std::uint64_t failures_ = 0;
  Jobs jobs_;
};

}  // namespace postern
