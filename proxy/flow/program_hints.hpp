// Which program of the sandbox has made a connection. Only questions and the log may use it: a
// program can call itself anything.
#pragma once

#include <list>

#include "proxy/session/session.hpp"

namespace postern {

class ProgramHint {
 public:
  // Empty until it is known, and perhaps for good.
  const std::string& name() const { return name_; }
  // Finishes once it is, or `limits::program_lookup_time` after the connection came.
  Task<> settled();

 private:
  friend class ProgramHints;
  Task<> arrival();

  std::string name_;
  Clock::time_point due_;
  bool arrived_ = false;
  Signal changed_;
};

class ProgramHints {
 public:
  explicit ProgramHints(Session& session) : session_(session) {}
  void enable() { enabled_ = true; }
  // Starts the look-up for an accepted socket. `dialled` is where it was going, if it was
  // redirected. Null when there are no hints, or while the supervisor is behind with them.
  std::shared_ptr<ProgramHint> look_up(int socket, std::optional<Endpoint> dialled);

 private:
  using Pending = std::list<std::shared_ptr<ProgramHint>>;
  Task<> fetch(Pending::iterator place, Endpoint client, Endpoint server);

  Session& session_;
  bool enabled_ = false;
  Pending pending_;  // oldest first
  Jobs jobs_;
};

}  // namespace postern
