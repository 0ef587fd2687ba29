// Work that may block or take long, done on a thread of its own so that the loop goes on.
#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <thread>

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"
#include "proxy/io/loop.hpp"

namespace postern {

// `work` runs to its end even if this task is cancelled, so it must own all that it uses.
template <class T>
Task<Result<T>> off_loop(std::function<Result<T>()> work) {
  struct Job {
    UniqueFd bell{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    Result<T> result = fail("it has not finished");
    std::atomic<bool> done = false;
  };
  const auto job = std::make_shared<Job>();
  if (!job->bell) co_return fail_errno("cannot start a thread");
  try {
    std::thread([job, work = std::move(work)] {
      job->result = work();
      job->done = true;
      ::eventfd_write(job->bell.get(), 1);
    }).detach();
  } catch (const std::system_error& error) {
    co_return fail("cannot start a thread: {}", error.what());
  }
  Watch watch(job->bell.get());
  while (!job->done) co_await watch.readable();
  co_return std::move(job->result);
}

}  // namespace postern
