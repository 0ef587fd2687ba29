// Work that may block or take long, done on a thread of its own so that the loop goes on.
#pragma once

#include <thread>

#include "proxy/core/result.hpp"
#include "proxy/io/loop.hpp"

namespace postern {

// `work` runs to its end even if this task is cancelled, so it must own all that it uses.
template <class T>
Task<Result<T>> off_loop(std::function<Result<T>()> work) {
  const auto result = std::make_shared<Result<T>>(fail("it has not finished"));
  const Bell done;
  try {
    std::thread([result, done, work = std::move(work)] {
      *result = work();
      done.ring();
    }).detach();
  } catch (const std::system_error& error) {
    co_return fail("cannot start a thread: {}", error.what());
  }
  co_await done.rung();
  co_return std::move(*result);
}

}  // namespace postern
