// The commands that `session exec` adds to a run. Each talks to the sandbox's init by itself.
#pragma once

#include "app/run/live/run_session.hpp"
#include "sandbox-glue/launch/sandbox.hpp"

namespace postern {

class FurtherCommands {
 public:
  explicit FurtherCommands(RunSession& session) : session_(session) {}

  // `sandbox` must stand until `stop`.
  void start(Sandbox& sandbox, std::vector<std::string> environment);
  void stop();

  // Gives the socket to which the client must connect. Calls must not overlap.
  Task<Result<std::filesystem::path>> admit(std::vector<std::string> command, std::string term,
                                            std::string by);

 private:
  struct Waiting;
  Task<> attend(std::unique_ptr<Waiting> waiting);

  RunSession& session_;
  Sandbox* sandbox_ = nullptr;
  std::vector<std::string> environment_;
  std::list<std::string> programs_;  // that run
  Jobs commands_;
};

}  // namespace postern
