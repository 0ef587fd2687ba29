#include "proxy/core/log_line.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include "proxy/core/files.hpp"

namespace postern {
namespace {

constexpr std::size_t most_queued_log_bytes = std::size_t{256} << 10U;
// Keeps a line ahead of what follows from it while stderr works, and is spent once if it stalls.
constexpr std::chrono::milliseconds log_line_patience{20};
constexpr std::chrono::seconds last_log_lines_patience{1};

// A thread does the writing: other processes share stderr's O_NONBLOCK, so it is not ours to set.
class LogQueue {
 public:
  // Never destroyed, since its thread may still be blocked when the process exits.
  static LogQueue& of_process() {
    static auto* const queue = new LogQueue;
    return *queue;
  }

  void add(std::string_view line) {
    std::unique_lock lock(mutex_);
    if (dropped_ > 0 || queued_.size() > most_queued_log_bytes) {
      ++dropped_;
    } else {
      queued_ += line;
    }
    if (writing_) return;
    writing_ = start_writer();
    emptied_.wait_for(lock, log_line_patience, [this] { return !writing_; });
  }

  void settle() {
    std::unique_lock lock(mutex_);
    emptied_.wait_for(lock, last_log_lines_patience, [this] { return !writing_; });
  }

 private:
  bool start_writer() {
    // The thread inherits the mask, and must take no signal that a loop waits for.
    sigset_t all;
    sigset_t before;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, &before);
    bool started = true;
    try {
      std::thread([this] { write_until_empty(); }).detach();
    } catch (const std::system_error&) {
      started = false;  // the next line tries again
    }
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return started;
  }

  void write_until_empty() {
    std::unique_lock lock(mutex_);
    while (!queued_.empty()) {
      std::string text = std::exchange(queued_, {});
      if (const auto count = std::exchange(dropped_, 0); count > 0) {
        text += fmt::format("postern: {} lines were dropped while stderr was not read\n", count);
      }
      lock.unlock();
      std::ignore = write_all(STDERR_FILENO, text);
      lock.lock();
    }
    writing_ = false;
    emptied_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable emptied_;
  std::string queued_;
  std::size_t dropped_ = 0;
  bool writing_ = false;
};

std::atomic<bool> log_lines_are_queued = false;

}  // namespace

void log_line(std::string_view message) {
  const std::string line = fmt::format("postern: {}\n", message);
  if (log_lines_are_queued) {
    LogQueue::of_process().add(line);
  } else {
    // With stderr gone there is nobody left to tell.
    std::ignore = write_all(::fileno(stderr), line);
  }
}

void never_wait_for_stderr() {
  if (log_lines_are_queued.exchange(true)) return;
  std::atexit([] { LogQueue::of_process().settle(); });
}

}  // namespace postern
