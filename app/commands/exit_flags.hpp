// The flags that describe a session's exit.
#pragma once

#include "app/commands/commands.hpp"
#include "app/exits/exit_plan.hpp"

namespace postern {

struct ExitFlags {
  std::string listen;
  std::string unix_path;
  std::string password_file;
  std::vector<std::string> sources;
  std::string pid;
  std::string netns;
  std::string vsock;
  std::string vsock_port;
  ExitPlan details;  // what goes into the plan as it is typed

  // What `serve` and `session create` both take.
  void add_listener_flags(Command& command);
  // The other kinds of exit, for `session create`.
  void add_session_flags(Command& command);
  // Checked, with absolute paths. Nothing if no flag names an exit.
  Result<std::optional<ExitPlan>> plan() const;
};

}  // namespace postern
