#include "sandbox-glue/launch/offspring.hpp"

#include <sys/wait.h>

#include <csignal>

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/view/directory.hpp"

namespace postern {

void end_offspring() {
  // A line break in a process's name is escaped there.
  const auto mark = fmt::format("\nPPid:\t{}\n", ::getpid());
  // The children of each that dies become this process's own.
  while (true) {
    pid_t reaped = 0;
    while ((reaped = ::waitpid(-1, nullptr, WNOHANG | __WALL)) > 0) {
    }
    if (reaped < 0) return;
    for (const auto& entry : view::list("/proc")) {
      const auto pid = parse_integer<pid_t>(entry.name);
      if (pid && read_file("/proc/" + entry.name + "/status").value_or("").contains(mark)) {
        ::kill(*pid, SIGKILL);
      }
    }
    ::waitpid(-1, nullptr, __WALL);
  }
}

}  // namespace postern
