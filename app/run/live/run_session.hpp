// A run's one session, for the parts that change it.
#pragma once

#include "app/sessions/sessions.hpp"

namespace postern {

// A `change` record of the audit log.
struct RunChange {
  std::string action;
  std::string by;
  std::map<std::string, std::string> more;
  std::optional<std::uint16_t> port;
};

class RunSession {
 public:
  RunSession(Sessions& sessions, std::string id, std::string name)
      : sessions_(sessions), id_(std::move(id)), name_(std::move(name)) {}

  Sessions& all() { return sessions_; }
  const std::string& id() const { return id_; }
  const std::string& name() const { return name_; }

  // What it gives must not happen unless this succeeds.
  Task<Result<>> log(RunChange change);
  // Sets a detail of `session show`. An empty value removes it.
  void show(const std::string& key, std::string value);

 private:
  Sessions& sessions_;
  std::string id_;
  std::string name_;
};

}  // namespace postern
