// The proxy and the broker, as the supervisor sees them.
#pragma once

#include "proxy/io/channel.hpp"
#include "proxy/io/process.hpp"

namespace postern {

// Keeps debuggers, core files and /proc away from this process's memory, and keeps a closed or
// full pipe from stopping it.
void harden_process();

// To the hard limit.
void raise_descriptor_limit();
// The hard limit, which the proxy has too.
std::size_t descriptor_ceiling();

// Wipes these variables from this process's environment, once the broker has its own copy.
void forget_variables(const std::vector<std::string>& names);

// The hidden commands by which the supervisor runs this binary as the proxy and as the broker.
// Gives the exit status, or nothing if `name` is neither.
std::optional<int> run_internal_command(std::string_view name);

class ChildProcess {
 public:
  // `sibling` is its end of the socket pair that joins the two.
  static Result<std::unique_ptr<ChildProcess>> start_proxy(UniqueFd sibling);
  static Result<std::unique_ptr<ChildProcess>> start_broker(UniqueFd sibling);
  ChildProcess(std::unique_ptr<Child> child, UniqueFd socket, std::string name);

  Channel& channel() { return channel_; }
  pid_t pid() const { return child_->pid(); }
  // Tells it to end.
  void hang_up() const;
  // Waits for its end, and kills it if that takes too long.
  Task<> wait();

 private:
  std::unique_ptr<Child> child_;
  int socket_;  // the channel owns it
  Channel channel_;
};

}  // namespace postern
