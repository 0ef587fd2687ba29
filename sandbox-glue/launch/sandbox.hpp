// A running sandbox, from outside: bubblewrap, and the init that it starts.
#pragma once

#include <array>

#include "proxy/io/process.hpp"
#include "sandbox-glue/launch/init.hpp"
#include "sandbox-glue/network/sandbox_network.hpp"

namespace postern {

// What the command gets as stdin, stdout and stderr: a descriptor, or the sandbox's own pty.
using StandardStreams = std::array<int, 3>;
inline constexpr int sandbox_pty = -1;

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
class Sandbox {
 public:
  // Finishes when the sandbox stands. The command then waits for `InitOrder::start`.
  static Task<Result<std::unique_ptr<Sandbox>>> create(const SandboxPlan& plan,
                                                       const SandboxNetwork& network);
  Sandbox(std::unique_ptr<Child> bubblewrap, UniqueFd control);

  UniqueFd take_pty_master() { return std::move(pty_master_); }
  UniqueFd take_proc_directory() { return std::move(proc_directory_); }
  void order(InitOrder order);
  void signal(int number);
  // Nothing once the sandbox has ended.
  Task<std::optional<InitReport>> next_report();
  void kill();
  // The command's status, once every process of the sandbox is gone.
  Task<int> wait() { return bubblewrap_->wait(); }

 private:
  std::unique_ptr<Child> bubblewrap_;
  UniqueFd control_;
  Watch watch_;
  UniqueFd pty_master_;
  UniqueFd proc_directory_;
};

}  // namespace postern
