#include "app/console/log_worker.hpp"

#include <sys/eventfd.h>

#include <atomic>

#include "proxy/core/unique_fd.hpp"
#include "proxy/io/loop.hpp"

namespace postern {

struct LogWorker::Job {
  Job(LogRoute chosen, ConsoleQuery given) : route(chosen), query(std::move(given)) {}

  LogRoute route;
  ConsoleQuery query;
  UniqueFd bell{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  ConsoleResult result;
  std::atomic<bool> done = false;
};

LogWorker::LogWorker(AuditIndex index)
    : index_(std::move(index)), thread_([this](const std::stop_token& stop) { work(stop); }) {}

Task<ConsoleResult> LogWorker::run(LogRoute route, ConsoleQuery query) {
  const auto job = std::make_shared<Job>(route, std::move(query));
  if (!job->bell) co_return console_problem(500, fail_errno("cannot search").error().message);
  Watch watch(job->bell.get());
  {
    const std::scoped_lock lock(mutex_);
    queue_.emplace_back(job);
  }
  queued_.notify_one();
  while (!job->done) co_await watch.readable();
  co_return std::move(job->result);
}

void LogWorker::work(const std::stop_token& stop) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!queued_.wait(lock, stop, [this] { return !queue_.empty(); })) return;
    const auto job = queue_.front().lock();
    queue_.pop_front();
    lock.unlock();
    if (!job) continue;
    if (const auto refreshed = index_.refresh()) {
      job->result = job->route(index_, job->query);
    } else {
      job->result = console_problem(500, refreshed.error().message);
    }
    job->done = true;
    ::eventfd_write(job->bell.get(), 1);
  }
}

}  // namespace postern
