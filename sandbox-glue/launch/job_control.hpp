// Makes Postern and the sandboxed command act as one job of the user's shell.
#pragma once

#include "sandbox-glue/terminal/relay.hpp"

namespace postern {

class JobControl {
 public:
  // From now on, signals wait to be passed to the command.
  JobControl();

  // Passes signals in and stops out until the sandbox ends. `relay` is null without a terminal.
  Task<int> attend(SandboxCommand& sandbox, TerminalRelay* relay);
  // Finishes at the next signal that would ordinarily end a process.
  Task<> interrupted();

 private:
  Task<> forward_signals(SandboxCommand& sandbox, TerminalRelay* relay);
  Task<> follow_reports(SandboxCommand& sandbox, TerminalRelay* relay);

  Signals signals_;
  bool told_to_stop_ = false;
};

}  // namespace postern
