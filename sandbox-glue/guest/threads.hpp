#pragma once

#include <pthread.h>

#include <memory>
#include <optional>

namespace postern::guest {

// Unlike std::thread, it has a small stack, and a shortage of threads is not fatal.
template <class Work>
std::optional<pthread_t> start_thread(Work work) {
  constexpr std::size_t stack_bytes = std::size_t{256} * 1024;
  auto owned = std::make_unique<Work>(std::move(work));
  const auto run = [](void* argument) -> void* {
    (*std::unique_ptr<Work>(static_cast<Work*>(argument)))();
    return nullptr;
  };
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread{};
  Work* const handed_over = owned.release();
  const int error = ::pthread_create(&thread, &attributes, run, handed_over);
  ::pthread_attr_destroy(&attributes);
  if (error == 0) return thread;
  owned.reset(handed_over);
  return std::nullopt;
}

template <class Work>
bool start_detached(Work work) {
  const auto thread = start_thread(std::move(work));
  return thread && ::pthread_detach(*thread) == 0;
}

}  // namespace postern::guest
