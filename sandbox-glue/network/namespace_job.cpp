#include "sandbox-glue/network/namespace_job.hpp"

#include <sys/wait.h>

#include <array>
#include <csignal>

#include "proxy/io/sockets.hpp"

namespace postern {
namespace {

constexpr char job_succeeded = '+';
constexpr char job_failed = '-';

}  // namespace

Result<std::unique_ptr<NamespaceJob>> NamespaceJob::start(const Work& work) {
  auto sockets = socket_pair();
  if (!sockets) return pass(sockets);
  const pid_t pid = ::fork();
  if (pid < 0) return fail_errno("cannot start a process");
  if (pid > 0) return std::make_unique<NamespaceJob>(pid, std::move(sockets->first));

  const int socket = sockets->second.get();
  const Error error = work([socket](const Outcome& outcome) {
    send_with_fds(socket, job_succeeded + outcome.note, outcome.descriptors);
    ::_exit(0);
  });
  send_with_fds(socket, job_failed + error.message, {});
  ::_exit(1);
}

NamespaceJob::~NamespaceJob() {
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

Result<NamespaceJob::Outcome> NamespaceJob::outcome() {
  Outcome outcome;
  std::array<char, 4096> message{};
  const auto got = receive_with_fds(socket_.get(), message, outcome.descriptors);
  if (got <= 0) return fail("the process that sets up the namespace has died");
  std::erase_if(outcome.descriptors, [](const UniqueFd& fd) { return !fd; });
  outcome.note.assign(message.data() + 1, message.data() + got);
  if (message[0] != job_succeeded) return fail("{}", outcome.note);
  return outcome;
}

}  // namespace postern
