// A connection between a daemon and its successor.
#pragma once

#include "proxy/ipc/rule_set_exchange.hpp"

namespace postern {

class DaemonLink {
 public:
  // `name` is for errors.
  DaemonLink(UniqueFd socket, std::string name);

  Channel& channel() { return channel_; }
  // Calls that have a policy go through the first, and are resolved by the second.
  RuleSetSender& sent_rules() { return sent_rules_; }
  const RuleSetReceiver& received_rules() const { return received_rules_; }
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
  RuleSetSender sent_rules_{channel_};
  RuleSetReceiver received_rules_{channel_};
};

}  // namespace postern
