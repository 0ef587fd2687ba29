#include "app/children/children.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>
#include <cstring>

#include "broker/broker_process.hpp"
#include "proxy/core/log_line.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/process/confinement.hpp"
#include "proxy/process/proxy_process.hpp"
#include "sandbox-glue/environment.hpp"
#include "sandbox-glue/git/server.hpp"

namespace postern {
namespace {

constexpr std::string_view proxy_command = "internal-proxy";
constexpr std::string_view broker_command = "internal-broker";
constexpr int supervisor_fd = 3;
constexpr int sibling_fd = 4;
constexpr std::chrono::seconds exit_time{10};

Result<std::unique_ptr<ChildProcess>> start_internal(std::string_view command, std::string name,
                                                     std::vector<std::string> environment,
                                                     const UniqueFd& sibling) {
  auto sockets = socket_pair();
  if (!sockets) return pass(sockets);
  auto child = Child::start({
      .program = "/proc/self/exe",
      .arguments = {"postern", std::string(command)},
      .environment = std::move(environment),
      .fds = {-1, -1, STDERR_FILENO, sockets->second.get(), sibling.get()},
  });
  if (!child) return fail("cannot start {}: {}", name, child.error().message);
  return std::make_unique<ChildProcess>(std::move(*child), std::move(sockets->first),
                                        std::move(name));
}

bool adopt_socket(int fd) {
  struct stat status{};
  return ::fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) &&
         ::fcntl(fd, F_SETFD, FD_CLOEXEC) == 0;
}

// A service manager signals every process of a service. The supervisor ends its children in order.
void ignore_stop_signals() {
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) std::signal(number, SIG_IGN);
}

}  // namespace

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

std::size_t descriptor_ceiling() {
  rlimit limit{};
  return ::getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_max : 1024;
}

void harden_process() {
  ::prctl(PR_SET_DUMPABLE, 0);
  std::signal(SIGPIPE, SIG_IGN);
  never_wait_for_stderr();
}

void forget_variables(const std::vector<std::string>& names) {
  for (const auto& name : names) {
    if (char* value = std::getenv(name.c_str())) ::explicit_bzero(value, std::strlen(value));
    ::unsetenv(name.c_str());
  }
}

std::optional<int> run_internal_command(std::string_view name) {
  if (name == view::git_server_command && adopt_socket(supervisor_fd)) {
    harden_process();
    ignore_stop_signals();
    ::prctl(PR_SET_NAME, "postern-git");
    raise_descriptor_limit();
    return view::run_git_server(UniqueFd(supervisor_fd), UniqueFd(sibling_fd),
                                confine_to_directories);
  }
  if (name != proxy_command && name != broker_command) return std::nullopt;
  // Typed by a person, it is an unknown command like any other.
  if (!adopt_socket(supervisor_fd) || !adopt_socket(sibling_fd)) return std::nullopt;
  harden_process();
  ignore_stop_signals();
  if (name == broker_command) {
    ::prctl(PR_SET_NAME, "postern-broker");
    return run_broker_process(UniqueFd(supervisor_fd), UniqueFd(sibling_fd));
  }
  ::prctl(PR_SET_NAME, "postern-proxy");
  raise_descriptor_limit();
  return run_proxy_process(UniqueFd(supervisor_fd), UniqueFd(sibling_fd));
}

Result<std::unique_ptr<ChildProcess>> ChildProcess::start_proxy(UniqueFd sibling) {
  return start_internal(proxy_command, "the proxy", sanitizer_variables(), sibling);
}

Result<std::unique_ptr<ChildProcess>> ChildProcess::start_broker(UniqueFd sibling) {
  auto environment = process_environment();
  // The broker has freed memory overwritten, and glibc's thread cache would be passed over.
  auto& tunables = environment["GLIBC_TUNABLES"];
  tunables += tunables.empty() ? "glibc.malloc.tcache_count=0" : ":glibc.malloc.tcache_count=0";
  return start_internal(broker_command, "the broker", to_assignments(environment), sibling);
}

ChildProcess::ChildProcess(std::unique_ptr<Child> child, UniqueFd socket, std::string name)
    : child_(std::move(child)),
      socket_(socket.get()),
      channel_(std::move(socket), std::move(name)) {}

void ChildProcess::hang_up() const {
  ::shutdown(socket_, SHUT_WR);
}

Task<> ChildProcess::wait() {
  const auto status = co_await within(exit_time, child_->wait());
  if (status) co_return;
  child_->signal(SIGKILL);
  co_await child_->wait();
}

}  // namespace postern
