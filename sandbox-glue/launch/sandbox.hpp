// A running sandbox, from outside: bubblewrap, and the init that it starts.
#pragma once

#include "proxy/io/process.hpp"
#include "sandbox-glue/launch/command.hpp"
#include "sandbox-glue/network/sandbox_network.hpp"

namespace postern {

struct SandboxPlan {
  std::filesystem::path bubblewrap;
  std::vector<std::string> mounts;     // bubblewrap's arguments
  std::vector<int> mount_descriptors;  // it gets them from `init_descriptor_count` on
  int mount_namespace = -1;            // in which it starts, if not the host's
  std::vector<std::string> command;
  std::vector<std::string> environment;  // the command's alone
  StandardStreams streams{0, 1, 2};
};

// Never one inside `workspace`, where a sandbox could have put it.
Result<std::filesystem::path> find_bubblewrap(std::string_view search_path,
                                              const std::filesystem::path& workspace);

// The sandbox dies with this object, and with this process.
class Sandbox final : public SandboxCommand {
 public:
  // Finishes when the sandbox stands. The command then waits for `InitOrder::start`.
  static Task<Result<std::unique_ptr<Sandbox>>> create(const SandboxPlan& plan,
                                                       const SandboxNetwork& network);
  Sandbox(std::unique_ptr<Child> bubblewrap, UniqueFd control);

  // Once every process of the sandbox is gone.
  Task<int> wait() override { return bubblewrap_->wait(); }
  using SandboxCommand::mount_namespace;
  // Has the init start a further command for `client`, which is a `JoinedCommand`. Gives a socket
  // that closes when that has ended.
  Result<UniqueFd> join(UniqueFd client, const std::vector<std::string>& command,
                        const std::vector<std::string>& environment);

 private:
  std::unique_ptr<Child> bubblewrap_;
};

}  // namespace postern
