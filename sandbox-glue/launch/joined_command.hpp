// A further command in a sandbox that runs, as `session exec` sees it.
#pragma once

#include <filesystem>
#include <memory>

#include "sandbox-glue/launch/command.hpp"

namespace postern {

// The command, and all that it started, dies with this object.
class JoinedCommand final : public SandboxCommand {
 public:
  // The run hands whoever connects to `socket` to its init. The command then waits for
  // `InitOrder::start`. The streams must have been checked.
  static Task<Result<std::unique_ptr<JoinedCommand>>> create(std::filesystem::path socket,
                                                             StandardStreams streams);
  using SandboxCommand::SandboxCommand;

  // Somebody must be taking the reports.
  Task<int> wait() override;
  // Whether it ended with its run, and not by itself.
  bool was_cut_off() const { return !reported_status(); }

 private:
  UniqueFd own_input_;  // these two if stdin is a file
  UniqueFd given_input_;
};

}  // namespace postern
