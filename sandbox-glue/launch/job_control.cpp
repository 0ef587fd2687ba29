#include "sandbox-glue/launch/job_control.hpp"

#include <csignal>

namespace postern {
namespace {

std::vector<int> job_signals() {
  std::vector<int> numbers{SIGWINCH, SIGCONT, SIGTTIN, SIGTTOU};
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP}) {
    // What `nohup` or a shell has set to be ignored stays so.
    struct sigaction action{};
    ::sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN) numbers.push_back(number);
  }
  return numbers;
}

// Returns when the job is continued, or at once if no shell is there to continue it.
void stop_own_job(bool whole_group) {
  sigset_t stop;
  sigset_t before;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTSTP);
  ::sigprocmask(SIG_UNBLOCK, &stop, &before);
  ::kill(whole_group ? 0 : ::getpid(), SIGTSTP);
  ::sigprocmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

JobControl::JobControl() : signals_(job_signals()) {}

Task<int> JobControl::attend(SandboxCommand& sandbox, TerminalRelay* relay) {
  Jobs jobs;
  jobs.spawn(forward_signals(sandbox, relay));
  jobs.spawn(follow_reports(sandbox, relay));
  co_return co_await sandbox.wait();
}

Task<> JobControl::interrupted() {
  while (true) {
    const int number = co_await signals_.next();
    if (number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM) co_return;
  }
}

Task<> JobControl::forward_signals(SandboxCommand& sandbox, TerminalRelay* relay) {
  while (true) {
    const int number = co_await signals_.next();
    if (number == SIGTTIN || number == SIGTTOU) continue;
    if (relay != nullptr && number == SIGWINCH) relay->copy_window_size();
    if (relay != nullptr && number == SIGCONT) relay->refresh();
    if (number == SIGTSTP || number == SIGCONT) told_to_stop_ = number == SIGTSTP;
    if (number != SIGWINCH) sandbox.signal(number);
  }
}

Task<> JobControl::follow_reports(SandboxCommand& sandbox, TerminalRelay* relay) {
  while (true) {
    const auto report = co_await sandbox.next_report();
    if (!report) co_return;
    if (relay != nullptr && report == InitReport::wants_keyboard) relay->take_keyboard();
    // Ctrl-Z on the sandbox's pty has not reached the rest of the user's job.
    const bool from_keyboard = relay != nullptr && relay->in_foreground() && !told_to_stop_;
    if (report != InitReport::stopped || (!from_keyboard && !told_to_stop_)) continue;
    // Nothing guards the workspace while Postern is stopped.
    sandbox.order(InitOrder::freeze);
    if (relay != nullptr) co_await relay->let_go();
    stop_own_job(from_keyboard);
    told_to_stop_ = false;
    if (relay != nullptr) relay->refresh();
    sandbox.order(InitOrder::thaw);
  }
}

}  // namespace postern
