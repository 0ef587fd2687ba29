// A connection between a daemon and its successor.
#pragma once

#include "proxy/io/channel.hpp"

namespace postern {

class DaemonLink {
 public:
  // `name` is for errors.
  DaemonLink(UniqueFd socket, std::string name);

  Channel& channel() { return channel_; }
  bool is_closed() const;
  void hang_up() const;

  // Of the other daemon's supervisor.
  pid_t pid() const { return pid_; }
  // Its proxy then closes everything. It hangs up too.
  void kill() const;

 private:
  int socket_;  // the channel owns it
  pid_t pid_;
  UniqueFd process_;
  Channel channel_;
};

}  // namespace postern
