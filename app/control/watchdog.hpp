// Asks the broker and each worker every second how it is, and keeps their last answers, so that
// health and metrics wait for nothing that is stuck. None is asked again before it has answered.
#pragma once

#include "app/children/proxy_workers.hpp"
#include "proxy/ipc/health_messages.hpp"

namespace postern {

class Watchdog {
 public:
  Watchdog(ProxyWorkers& proxy, Channel& broker);

  // These ask the workers now. One that is slow to answer keeps its last report.
  Task<> refresh_health();
  Task<> refresh_figures();

  bool audit_is_writable() const;
  bool broker_is_stuck() const;
  std::size_t workers() const { return workers_.size(); }
  std::size_t stuck_workers() const;
  WorkerFigures figures() const;
  // How long workers have taken to answer the regular question.
  const Histogram& worker_delay() const { return worker_delay_; }

 private:
  struct Watched {
    std::uint64_t answered = 0;  // the round
    int silent_seconds = 0;
    bool audit_is_writable = true;
    WorkerFigures figures;
  };

  Task<> keep_asking();
  std::uint64_t begin_round();
  Task<> follow(Channel& channel, Watched& worker);
  Task<> ask_broker();
  Task<> answers_to(std::uint64_t round);

  ProxyWorkers& proxy_;
  Channel& broker_;
  std::list<Watched> workers_;
  std::uint64_t round_ = 0;
  std::uint64_t round_with_figures_ = 0;      // the latest
  std::optional<int> broker_silent_seconds_;  // while it owes an answer
  Histogram worker_delay_;
  Signal asked_;
  Signal answered_;
  Jobs jobs_;
};

}  // namespace postern
