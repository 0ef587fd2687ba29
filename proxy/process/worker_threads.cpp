#include "proxy/process/worker_threads.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "proxy/io/holdings.hpp"

namespace postern {
namespace {

UniqueFd duplicate_of(const UniqueFd& fd) {
  return UniqueFd(::fcntl(fd.get(), F_DUPFD_CLOEXEC, 0));
}

// A loop that gets no descriptors ends the process. Twice the need, since other workers run on.
bool has_room_for_worker(const UniqueFd& any) {
  std::array<UniqueFd, 2 * descriptors_of_a_worker> trial;
  std::ranges::generate(trial, [&any] { return duplicate_of(any); });
  return std::ranges::all_of(trial, [](const UniqueFd& fd) { return static_cast<bool>(fd); });
}

void work_with_charge(WorkerThreads::Work work, UniqueFd supervisor, UniqueFd broker) {
  const std::array<DescriptorCharge, descriptors_of_a_worker> charges;
  work(std::move(supervisor), std::move(broker));
}

}  // namespace

Result<> WorkerThreads::start(Work work, UniqueFd supervisor, UniqueFd broker) {
  UniqueFd copy = duplicate_of(supervisor);
  if (!has_room_for_worker(copy)) return fail("too many files are open for another worker");
  try {
    running_.push_back({std::move(copy), std::jthread(work_with_charge, work, std::move(supervisor),
                                                      std::move(broker))});
  } catch (const std::system_error& error) {
    return fail("cannot start a worker thread: {}", error.code().message());
  }
  return {};
}

void WorkerThreads::tell_to_stop() {
  for (const Running& each : running_) ::shutdown(each.supervisor.get(), SHUT_RD);
}

}  // namespace postern
