#include "sandbox-glue/launch/init.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"
#include "sandbox-glue/launch/mounted_files.hpp"
#include "sandbox-glue/launch/offspring.hpp"
#include "sandbox-glue/launch/syscall_filter.hpp"

namespace postern {
namespace {

constexpr int init_failure_status = 125;
constexpr int not_executable_status = 126;
constexpr int not_found_status = 127;
// A thaw reaches this process a moment before its command.
constexpr std::chrono::milliseconds thaw_time{50};
constexpr int joined_lifeline_fd = init_descriptor_count;

// Gives a further command's descriptors the numbers of the first's, and closes all others.
std::optional<std::string> take_joined_descriptors(std::vector<UniqueFd> fds) {
  const int control = fds[0].get();
  UniqueFd lifeline = std::move(fds.back());
  fds.pop_back();
  std::array<char, 3> letters{};
  if (::fcntl(control, F_SETFL, 0) != 0 || receive_with_fds(control, letters, fds) != 3) return {};
  fds.push_back(std::move(lifeline));
  if (init_control_fd + std::ssize(fds) != joined_lifeline_fd + 1) return {};
  std::vector<int> copies;
  copies.reserve(fds.size());
  for (const UniqueFd& fd : fds)
    copies.push_back(::fcntl(fd.get(), F_DUPFD, joined_lifeline_fd + 1));
  fds.clear();
  for (int target = init_control_fd; const int copy : copies) {
    if (::dup2(copy, target++) < 0) return {};
  }
  if (::close_range(joined_lifeline_fd + 1, ~0U, 0) != 0) return {};
  return std::string(letters.data(), letters.size());
}

class SandboxInit {
 public:
  Result<> prepare() {
    // The command has the same uid, and must not trace this process or take its descriptors.
    if (::prctl(PR_SET_DUMPABLE, 0) != 0) return fail_errno("cannot detach");
    if (auto done = read_plan(); !done) return done;
    if (auto done = open_stdin_file(); !done) return done;
    if (auto done = install_sandbox_syscall_filter(); !done) return done;
    const std::array processes{UniqueFd(::open("/proc", O_PATH | O_CLOEXEC))};
    if (processes.front()) tell(InitReport::processes, processes);
    return open_session();
  }

  [[noreturn]] void serve() {
    std::array<pollfd, 2> watched{{{init_control_fd, POLLIN, 0}, {signals_.get(), POLLIN, 0}}};
    while (true) {
      if (::poll(watched.data(), watched.size(), -1) < 0) continue;
      if (watched[0].revents != 0) obey();
      signalfd_siginfo info{};
      if (watched[1].revents == 0 || ::read(signals_.get(), &info, sizeof info) <= 0) continue;
      // This process gets it for as long as the command is the pty's background job.
      if (info.ssi_signo == SIGWINCH && command_ > 0) ::kill(-command_, SIGWINCH);
      reap();
    }
  }

 private:
  Result<> open_session() {
    if (::setsid() < 0) return fail_errno("cannot detach");
    sigset_t signals;
    sigfillset(&signals);
    ::sigprocmask(SIG_SETMASK, &signals, nullptr);
    signals_.reset(::signalfd(-1, &signals, SFD_CLOEXEC));
    if (!signals_) return fail_errno("cannot watch for signals");

    std::vector<UniqueFd> given;
    if (!given.emplace_back(::open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC))) {
      return fail_errno("cannot open the mount namespace");
    }
    if (streams_.contains('t')) {
      // Made in here, so that it has a name in the sandbox's /dev/pts.
      const int fd = given.emplace_back(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)).get();
      if (fd >= 0 && ::unlockpt(fd) == 0) pty_.reset(::open(::ptsname(fd), O_RDWR | O_CLOEXEC));
      if (!pty_ || ::ioctl(pty_.get(), TIOCSCTTY, 0) != 0) return fail_errno("cannot make a pty");
    }
    tell(InitReport::ready, given);
    return {};
  }

  // The child has the filter already, and can't be traced either.
  void join(std::vector<UniqueFd> fds) const {
    if (is_joined_ || fds.size() != 3 || ::fork() != 0) return;
    SandboxInit joined;
    joined.is_joined_ = true;
    joined.replaces_mounted_files_ = replaces_mounted_files_;
    const auto streams = take_joined_descriptors(std::move(fds));
    if (streams && ::prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 && joined.read_plan()) {
      joined.streams_ = *streams;
      if (joined.open_session()) joined.serve();
    }
    ::_exit(init_failure_status);
  }

  Result<> read_plan() {
    auto plan = read_all(init_plan_fd);
    if (!plan) return pass(plan);
    plan_ = std::move(*plan);
    streams_ = plan_.c_str();
    auto* list = &environment_;
    for (auto at = streams_.size() + 1; at < plan_.size(); at = plan_.find('\0', at) + 1) {
      if (list == &environment_ && plan_[at] == '\0') {
        list = &arguments_;
      } else {
        list->push_back(&plan_[at]);
      }
    }
    if (streams_.size() != 3 || arguments_.empty()) return fail("only `postern run` starts this");
    environment_.push_back(nullptr);
    arguments_.push_back(nullptr);
    return {};
  }

  Result<> open_stdin_file() {
    stdin_file_.reset(::open(sandbox_stdin_path, O_RDONLY | O_CLOEXEC));
    if (!stdin_file_ && errno != ENOENT) return fail_errno("cannot open the file that is stdin");
    if (stdin_file_) ::lseek(stdin_file_.get(), ::lseek(init_stdin_fd, 0, SEEK_CUR), SEEK_SET);
    return {};
  }

  // Whoever reads stdin next goes on where the command left off.
  [[noreturn]] void end(int status) const {
    if (stdin_file_) ::lseek(init_stdin_fd, ::lseek(stdin_file_.get(), 0, SEEK_CUR), SEEK_SET);
    if (is_joined_) {
      end_offspring();
      const std::array report{static_cast<char>(InitReport::ended), static_cast<char>(status)};
      ::send(init_control_fd, report.data(), report.size(), MSG_NOSIGNAL);
    }
    ::_exit(status);
  }

  static void tell(InitReport report, std::span<const UniqueFd> fds = {}) {
    send_with_fds(init_control_fd, std::string(1, static_cast<char>(report)), fds);
  }

  void obey() {
    char order = 0;
    std::vector<UniqueFd> fds;
    if (receive_with_fds(init_control_fd, {&order, 1}, fds) != 1) end(init_failure_status);
    switch (static_cast<InitOrder>(order)) {
      case InitOrder::start:
        return start_command();
      case InitOrder::give_keyboard:
        return give_keyboard();
      case InitOrder::replace_mounted_files:
        replaces_mounted_files_ = true;
        return;
      case InitOrder::freeze:
        // The run goes on guarding the workspace while a further command's client is stopped.
        if (!is_joined_) ::kill(-1, SIGSTOP);
        return;
      case InitOrder::thaw:
        if (command_ > 0) ::kill(is_joined_ ? -command_ : -1, SIGCONT);
        return;
      case InitOrder::join:
        return join(std::move(fds));
    }
    // What a terminal would send goes to the whole job.
    const bool to_job = order == SIGINT || order == SIGQUIT || order == SIGHUP ||
                        order == SIGTSTP || order == SIGCONT;
    if (command_ > 0 && (!to_job || ::kill(-command_, order) != 0)) ::kill(command_, order);
  }

  void give_keyboard() {
    if (!std::exchange(has_keyboard_, true) && command_ > 0) ::tcsetpgrp(pty_.get(), command_);
  }

  void start_command() {
    auto ends = socket_pair();
    command_ = ends ? ::fork() : -1;
    if (command_ < 0) ::_exit(init_failure_status);
    if (command_ == 0) {
      if (replaces_mounted_files_) divert_replacing_calls(ends->second.get());
      become_command();
    }
    ::setpgid(command_, command_);
    // A thread, so that no file can keep the init from its orders.
    if (replaces_mounted_files_)
      std::thread(serve_replacing_calls, std::move(ends->first)).detach();
  }

  [[noreturn]] void become_command() {
    ::setpgid(0, 0);
    if (has_keyboard_) ::tcsetpgrp(pty_.get(), ::getpid());
    for (int target = 0; const char stream : streams_) {
      ::dup2(stream == 't' ? pty_.get() : init_stdin_fd + target, target);
      ++target;
    }
    if (stdin_file_) ::dup2(stdin_file_.get(), STDIN_FILENO);
    if (::close_range(init_control_fd, ~0U, 0) != 0) ::_exit(init_failure_status);
    sigset_t none;
    sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    environ = environment_.data();
    ::execvp(arguments_[0], arguments_.data());

    const bool missing = errno == ENOENT;
    const auto error = fail_errno("cannot run {}", printable(arguments_[0])).error();
    fmt::print(stderr, "postern: {}{}\n", error.message,
               missing ? " (if it exists outside the sandbox, show it with --read PATH)" : "");
    ::_exit(missing ? not_found_status : not_executable_status);
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
      if (pid != command_) continue;
      if (WIFEXITED(status)) end(WEXITSTATUS(status));
      if (WIFSIGNALED(status)) end(signalled_status + WTERMSIG(status));
      const bool for_pty = WSTOPSIG(status) == SIGTTIN || WSTOPSIG(status) == SIGTTOU;
      if (pty_ && for_pty && (!has_keyboard_ || ::tcgetpgrp(pty_.get()) == command_)) {
        give_keyboard();
        tell(InitReport::wants_keyboard);
        ::kill(-command_, SIGCONT);
      } else if (WSTOPSIG(status) != SIGSTOP || !was_only_frozen()) {
        tell(InitReport::stopped);
      }
    }
  }

  // With the whole sandbox, by Ctrl-Z on the first command.
  bool was_only_frozen() const {
    if (!is_joined_) return false;
    std::this_thread::sleep_for(thaw_time);
    siginfo_t change{};
    ::waitid(P_PID, static_cast<id_t>(command_), &change, WCONTINUED | WEXITED | WNOHANG | WNOWAIT);
    return change.si_pid != 0;
  }

  std::string plan_;
  std::string_view streams_;
  std::vector<char*> environment_;
  std::vector<char*> arguments_;
  UniqueFd signals_;
  UniqueFd pty_;
  UniqueFd stdin_file_;
  pid_t command_ = 0;
  bool replaces_mounted_files_ = false;
  bool has_keyboard_ = false;
  bool is_joined_ = false;  // it serves a further command, and is not process 1
};

}  // namespace

void run_sandbox_init() {
  SandboxInit init;
  const auto prepared = init.prepare();
  if (prepared) init.serve();
  fmt::print(stderr, "{}\n", prepared.error().message);
  ::_exit(init_failure_status);
}

}  // namespace postern
