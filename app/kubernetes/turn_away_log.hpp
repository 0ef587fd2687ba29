// Logs the connections that get no session. Anybody can make those, so in each period the first of
// a kind gets a record at once, and the rest of that kind one record together.
#pragma once

#include "app/kubernetes/pod_sessions.hpp"

namespace postern {

class TurnAwayLog {
 public:
  TurnAwayLog(ProxyWorkers& proxy, NodeStatus& status);

  void add(const TurnedAway& client);
  // Ends the period.
  void flush();

 private:
  Task<> flush_periodically();
  void write(const TurnedAway& client, std::uint64_t count);

  ProxyWorkers& proxy_;
  NodeStatus& status_;
  std::map<TurnedAway, std::uint64_t> repeats_;
  std::map<PodCause, std::uint64_t> of_other_kinds_;
  Jobs timer_;
};

}  // namespace postern
