// `serve --detach`: the command waits until the daemon is ready, and the daemon goes on as nobody's
// child. systemd then adopts it, and sees it exit.
#pragma once

#include <variant>

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

// The running daemon can only be restarted. The package's upgrade goes by this.
inline constexpr int exit_needs_restart = 3;

// The daemon's end of the line to that command, if there is one.
class WaitingCommand {
 public:
  WaitingCommand() = default;
  explicit WaitingCommand(UniqueFd pipe) : pipe_(std::move(pipe)) {}

  // Whether it was still waiting. If so, it tells the service manager.
  bool hears_ready(std::string_view status);
  void hears_failure(const Error& error);

 private:
  UniqueFd pipe_;
};

// Must come before any thread. It returns in two processes: in the command, with its exit status,
// and in the daemon.
std::variant<int, WaitingCommand> detach();

}  // namespace postern
