#include "proxy/flow/worker_threads.hpp"

#include <fcntl.h>
#include <sys/socket.h>

namespace postern {

Result<> WorkerThreads::start(Work work, UniqueFd supervisor, UniqueFd broker) {
  UniqueFd copy(::fcntl(supervisor.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) return fail_errno("cannot start a worker thread");
  try {
    running_.push_back(
        {std::move(copy), std::jthread(work, std::move(supervisor), std::move(broker))});
  } catch (const std::system_error& error) {
    return fail("cannot start a worker thread: {}", error.code().message());
  }
  return {};
}

void WorkerThreads::tell_to_stop() {
  for (const Running& each : running_) ::shutdown(each.supervisor.get(), SHUT_RD);
}

}  // namespace postern
