#include "sandbox-glue/workspace/janitor.hpp"

#include <fcntl.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/view/directory.hpp"

namespace postern::view {
namespace {

[[noreturn]] void wait_to_clean_up(const std::function<void()>& finish, std::vector<int> needed,
                                   int lifeline) {
  ::setsid();
  ::prctl(PR_SET_NAME, "postern-janitor");
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_BLOCK, &all, nullptr);

  // Whoever reads Postern's output must not have to wait for this process.
  needed.push_back(lifeline);
  for (const auto& entry : list("/proc/self/fd")) {
    const auto fd = parse_integer<int>(entry.name);
    if (fd && !is_among(needed, *fd)) ::close(*fd);
  }

  char byte = 0;
  while (::read(lifeline, &byte, 1) < 0 && errno == EINTR) {
  }
  // The sandbox dies a moment after Postern, and may write until then.
  for (const int pause : {0, 100, 1000}) {
    std::this_thread::sleep_for(std::chrono::milliseconds(pause));
    finish();
  }
  ::_exit(0);
}

}  // namespace

Result<std::unique_ptr<Janitor>> Janitor::start(const std::function<void()>& finish,
                                                std::vector<int> needed) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot make a pipe");
  const UniqueFd reading(ends[0]);
  UniqueFd writing(ends[1]);
  const pid_t pid = ::fork();
  if (pid < 0) return fail_errno("cannot start the process that guards the workspace");
  if (pid == 0) wait_to_clean_up(finish, std::move(needed), reading.get());
  return std::make_unique<Janitor>(pid, std::move(writing));
}

// Closing the last descriptor of an inotify takes some 10 ms, which nobody need wait for.
Janitor::~Janitor() {
  ::kill(pid_, SIGKILL);
}

}  // namespace postern::view
