// The SSH server that a sandbox's client talks to.
#pragma once

#include <libssh/server.h>

#include <list>

#include "proxy/core/reason.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/flow/ssh/channel.hpp"
#include "proxy/net/http/parting.hpp"

namespace postern {

struct SshRequest {
  enum class Kind { command, shell, subsystem };
  Kind kind;
  std::string command;
  std::string git_protocol;  // all that is kept of its environment
};

// It lets anybody in, since the exit says whose the connection is, and drops the user's name.
class SshClient {
 public:
  // Serves one channel, and closes it.
  using Handler = std::function<Task<>(SshChannel& channel, const SshRequest& request)>;

  SshClient(std::unique_ptr<Stream> stream, Handler handler)
      : link_(std::move(stream)), handler_(std::move(handler)) {}

  // Until the client leaves, or does what ends the connection. No handler runs afterwards.
  Task<Verdict<>> serve(const Secret& host_key, Parting& parting);
  // An SSH client prints `farewell`, if there is one.
  Task<> close(std::string farewell);

 private:
  struct Slot {
    Slot(SshLink& link, ssh_channel opened) : channel(link, opened) {}
    SshChannel channel;
    std::string git_protocol;
    std::optional<SshRequest> request;
  };
  using Slots = std::list<Slot>;

  bool accept(int fd, const Secret& host_key);
  void set_callbacks();
  bool answer(ssh_message message);
  bool open_channel(ssh_message message);
  bool take_request(Slot& slot, ssh_message message);
  Task<> serve_channel(Slots::iterator slot);
  Task<> logged_in();
  Task<> ended();
  Task<> running_changed();
  Task<> idle(Parting& parting);

  ssh_server_callbacks_struct callbacks_{};
  SshLink link_;
  Handler handler_;
  Slots slots_;
  std::size_t running_ = 0;
  Signal running_changed_;
  bool logged_in_ = false;
  std::optional<Refusal> refusal_;
  Jobs channels_;
};

}  // namespace postern
