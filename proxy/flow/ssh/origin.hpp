// The SSH connection to an origin, which carries one command.
#pragma once

#include "proxy/core/reason.hpp"
#include "proxy/flow/ssh/channel.hpp"
#include "proxy/wire/ssh/known_hosts.hpp"

namespace postern {

// Refuses a host for which no key could be verified, so that it need not be dialled.
Verdict<> check_host_is_known(const KnownHostKeys& known, const Destination& destination);

class SshOrigin {
 public:
  // Only an origin that has proved to hold one of the known keys is given out.
  static Task<Verdict<std::unique_ptr<SshOrigin>>> verify(std::unique_ptr<Stream> stream,
                                                          const KnownHostKeys& known,
                                                          const std::string& user);

  SshLink& link() { return link_; }
  // After the login.
  Task<Verdict<>> run(std::string command, std::string git_protocol);
  // Once that has succeeded.
  SshChannel& channel() { return channel_.value(); }
  // After a command that has ended in order. Without this, destroying it resets the connection.
  void leave();

 private:
  explicit SshOrigin(std::unique_ptr<Stream> stream) : link_(std::move(stream)) {}
  bool connect(int fd, const KnownHostKeys& known, const std::string& user);
  Verdict<> check_host_key(const KnownHostKeys& known);

  SshLink link_;
  std::optional<SshChannel> channel_;
};

}  // namespace postern
