// Finds the session that a command names, among all the processes of a state directory.
#pragma once

#include "app/commands/reach.hpp"

namespace postern {

// A session, and the process that has it.
struct FoundSession {
  ControlClient process;
  api::Session session;

  std::string route(std::string_view part) const {
    return fmt::format("/v1/sessions/{}/{}", session.id, part);
  }
};

// `name` may be its id. It warns of each process that does not say.
Task<Result<FoundSession>> find_session(const StateDirectory& state, std::string name);

}  // namespace postern
