#include "proxy/io/process.hpp"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "proxy/core/ensure.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const auto& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

void reset_signals() {
  for (int number = 1; number < NSIG; ++number) ::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
}

// Everything is first moved out of the way, since a source may sit where another must go.
bool arrange_descriptors(std::vector<int>& fds, int& report) {
  const int count = static_cast<int>(fds.size());
  report = ::fcntl(report, F_DUPFD_CLOEXEC, count);
  for (int& fd : fds) {
    fd = ::fcntl(fd < 0 ? ::open("/dev/null", O_RDWR | O_CLOEXEC) : fd, F_DUPFD_CLOEXEC, count);
    if (fd < 0) return false;
  }
  for (int target = 0; const int fd : fds) {
    if (::dup2(fd, target++) < 0) return false;
  }
  return ::close_range(static_cast<unsigned>(count), ~0U, CLOSE_RANGE_CLOEXEC) == 0;
}

UniqueFd block_and_open(const std::vector<int>& numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  ::sigprocmask(SIG_BLOCK, &set, nullptr);
  UniqueFd fd(::signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC));
  ensure(static_cast<bool>(fd), "signals can be read");
  return fd;
}

}  // namespace

Result<std::unique_ptr<Child>> Child::start(const Launch& launch) {
  const auto cannot_run = [&] { return fail_errno("cannot run {}", launch.program.native()); };
  const auto arguments = c_strings(launch.arguments);
  const auto environment = c_strings(launch.environment);
  auto fds = launch.fds;
  if (fds.size() < 3) fds.resize(3, -1);

  std::array<int, 2> report{};
  if (::pipe2(report.data(), O_CLOEXEC) != 0) return cannot_run();
  const UniqueFd report_reader(report[0]);
  UniqueFd report_writer(report[1]);

  const pid_t pid = ::fork();
  if (pid < 0) return cannot_run();
  if (pid == 0) {
    ::setsid();
    reset_signals();
    if (arrange_descriptors(fds, report[1]) && ::chdir(launch.directory.c_str()) == 0 &&
        (!launch.prepare || launch.prepare())) {
      ::execve(launch.program.c_str(), arguments.data(), environment.data());
    }
    const int code = errno;
    ::_exit(::write(report[1], &code, sizeof code) < 0 ? 126 : 127);
  }

  report_writer.reset();
  UniqueFd pidfd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  int code = pidfd ? 0 : errno;
  auto child = std::make_unique<Child>(pid, std::move(pidfd));
  while (::read(report_reader.get(), &code, sizeof code) < 0 && errno == EINTR) {
  }
  if (code == 0) return child;
  errno = code;
  return cannot_run();
}

Child::Child(pid_t pid, UniqueFd pidfd) : pid_(pid), pidfd_(std::move(pidfd)) {}

Child::~Child() {
  if (status_) return;
  ::kill(-pid_, SIGKILL);
  ::kill(pid_, SIGKILL);
  reap(0);
}

void Child::signal(int number) {
  if (!status_) ::kill(pid_, number);
}

Task<int> Child::wait() {
  if (!watch_) watch_.emplace(pidfd_.get());
  while (!status_ && !reap(WNOHANG)) co_await watch_->readable();
  co_return *status_;
}

bool Child::reap(int options) {
  constexpr int signalled = 128;
  int status = 0;
  const pid_t reaped = ::waitpid(pid_, &status, options);
  if (reaped == 0) return false;
  // With SIGCHLD ignored the kernel keeps no status, and that must not read as success.
  if (reaped < 0) status = SIGKILL;
  status_ = WIFEXITED(status) ? WEXITSTATUS(status) : signalled + WTERMSIG(status);
  return true;
}

std::vector<std::string> sanitizer_variables() {
  std::vector<std::string> variables;
#ifdef POSTERN_SANITIZED
  for (const char* name : {"ASAN_OPTIONS", "UBSAN_OPTIONS", "LSAN_OPTIONS", "TSAN_OPTIONS"}) {
    if (const char* value = std::getenv(name)) {
      variables.push_back(fmt::format("{}={}", name, value));
    }
  }
#endif
  return variables;
}

bool is_suspended(pid_t pid) {
  return read_file(fmt::format("/proc/{}/status", pid)).value_or("").contains("\nState:\tT");
}

std::optional<std::filesystem::path> find_program(std::string_view name,
                                                  std::string_view search_path) {
  const auto runnable = [](const std::filesystem::path& path) {
    std::error_code ignored;
    return path.is_absolute() && std::filesystem::is_regular_file(path, ignored) &&
           ::access(path.c_str(), X_OK) == 0;
  };
  if (name.contains('/')) return runnable(name) ? std::optional(name) : std::nullopt;
  for (const auto directory : split(search_path, ':')) {
    if (auto path = std::filesystem::path(directory) / name; runnable(path)) return path;
  }
  return std::nullopt;
}

Signals::Signals(const std::vector<int>& numbers)
    : fd_(block_and_open(numbers)), watch_(fd_.get()) {}

Task<int> Signals::next() {
  signalfd_siginfo info{};
  while (::read(fd_.get(), &info, sizeof info) != sizeof info) co_await watch_.readable();
  co_return static_cast<int>(info.ssi_signo);
}

}  // namespace postern
