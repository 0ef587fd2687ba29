// Replaces the daemon's own CA. During the overlap the old one signs, and sandboxes are given both.
#pragma once

#include "app/children/proxy_workers.hpp"
#include "app/sessions/session_environment.hpp"
#include "app/state/ca_generations.hpp"

namespace postern {

class CaRotation {
 public:
  CaRotation(const StateDirectory& state, ProxyWorkers& proxy, Channel& broker,
             SessionEnvironments& environments, SessionEvents& events)
      : state_(state),
        proxy_(proxy),
        broker_(broker),
        environments_(environments),
        events_(events) {}

  // Goes on with a rotation that a restart interrupted.
  Result<> resume();
  // Makes the next CA, unless there is one, and sets when it takes over.
  Task<Result<>> rotate(std::chrono::milliseconds overlap);
  void leave_to_successor() { timer_.cancel(); }
  const std::optional<WallTime>& switch_at() const { return generations_.switch_at; }

 private:
  Task<Result<>> prepare(std::chrono::milliseconds overlap);
  Task<Result<std::string>> open_generation(std::string generation, bool sign);
  Task<> switch_when_due();
  Task<Result<>> switch_now();
  Result<> adopt(CaGenerations generations);
  Result<> announce(std::string trusted_pem);

  const StateDirectory& state_;
  ProxyWorkers& proxy_;
  Channel& broker_;
  SessionEnvironments& environments_;
  SessionEvents& events_;
  CaGenerations generations_;
  bool busy_ = false;
  Jobs timer_;
};

}  // namespace postern
