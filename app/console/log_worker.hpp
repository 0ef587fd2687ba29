// Keeps the index on a thread of its own, so that a slow search delays no question.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "app/console/log_routes.hpp"
#include "proxy/io/task.hpp"

namespace postern {

class LogWorker {
 public:
  explicit LogWorker(AuditIndex index);

  // Brings the index up to date first. If this is cancelled before its turn, nothing runs.
  Task<ConsoleResult> run(LogRoute route, ConsoleQuery query);

 private:
  struct Job;
  void work(const std::stop_token& stop);

  AuditIndex index_;
  std::mutex mutex_;
  std::condition_variable_any queued_;
  std::deque<std::weak_ptr<Job>> queue_;
  std::jthread thread_;
};

}  // namespace postern
