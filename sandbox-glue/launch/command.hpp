// A command of a sandbox, from outside: the socket to the process that starts it and follows it.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"
#include "proxy/io/loop.hpp"
#include "sandbox-glue/launch/init.hpp"

namespace postern {

// What the command gets as stdin, stdout and stderr: a descriptor, or the sandbox's own pty.
using StandardStreams = std::array<int, 3>;
inline constexpr int sandbox_pty = -1;

// Fails for one that would lead out of the sandbox.
Result<> check_standard_streams(const StandardStreams& streams);
// As the init takes them.
std::string stream_letters(const StandardStreams& streams);
// Nothing unless it is a regular file, open for reading only, that this user can reach by name.
std::optional<std::string> input_file_path(int fd);

class SandboxCommand {
 public:
  explicit SandboxCommand(UniqueFd control) : control_(std::move(control)) {}
  virtual ~SandboxCommand() = default;

  UniqueFd take_pty_master() { return std::move(pty_master_); }
  UniqueFd take_proc_directory() { return std::move(proc_directory_); }
  // Gives whether it was sent.
  bool order(InitOrder order, std::span<const UniqueFd> fds = {});
  void signal(int number);
  // Nothing once the command has ended.
  Task<std::optional<InitReport>> next_report();
  void kill();
  // Its status, once all that it started is gone.
  virtual Task<int> wait() = 0;

 protected:
  int mount_namespace() const { return mount_namespace_.get(); }
  // These two follow from `next_report`. Only a command that has joined reports its status.
  Task<> reports_ended();
  std::optional<int> reported_status() const { return status_; }

 private:
  UniqueFd control_;
  Watch watch_{control_.get()};
  UniqueFd mount_namespace_;
  UniqueFd pty_master_;
  UniqueFd proc_directory_;
  std::optional<int> status_;
  bool has_ended_ = false;
  Signal ended_;
};

}  // namespace postern
