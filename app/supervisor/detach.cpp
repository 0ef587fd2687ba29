#include "app/supervisor/detach.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <array>

#include "app/children/takeover_protocol.hpp"
#include "app/output/output.hpp"
#include "app/supervisor/systemd.hpp"
#include "proxy/core/files.hpp"

namespace postern {
namespace {

struct StartOutcome {
  int exit_status;
  pid_t daemon;
  std::string status;
};
BOOST_DESCRIBE_STRUCT(StartOutcome, (), (exit_status, daemon, status))

bool send_outcome(const UniqueFd& pipe, int exit_status, std::string_view status) {
  if (!pipe) return false;
  const StartOutcome outcome{exit_status, ::getpid(), std::string(status)};
  return write_all(pipe.get(), write_json(to_json(outcome))).has_value();
}

int await_outcome(const UniqueFd& pipe) {
  const auto text = read_all(pipe.get()).value_or("");
  const auto outcome = from_json<StartOutcome>(parse_json(text).value_or(nullptr));
  if (!outcome) return report(exit_failure, "the daemon ended before it was ready");
  if (outcome->exit_status != 0) return outcome->exit_status;
  const auto notified = ServiceManager().started(outcome->daemon, outcome->status);
  if (!notified) warn(notified.error().message);
  return 0;
}

}  // namespace

bool WaitingCommand::hears_ready(std::string_view status) {
  return send_outcome(std::exchange(pipe_, {}), 0, status);
}

// The pipe stays open, so that the command waits until this process has gone.
void WaitingCommand::hears_failure(const Error& error) {
  const bool needs_restart = error.message.ends_with(cannot_hand_over);
  send_outcome(pipe_, needs_restart ? exit_needs_restart : exit_failure, "");
  pipe_.release();
}

std::variant<int, WaitingCommand> detach() {
  const auto cannot_detach = [] {
    return report(fail_errno("cannot detach").error(), exit_failure);
  };
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return cannot_detach();
  const UniqueFd reading(ends[0]);
  UniqueFd writing(ends[1]);
  const pid_t middle = ::fork();
  if (middle < 0) return cannot_detach();
  if (middle > 0) {
    writing.reset();
    ::waitpid(middle, nullptr, 0);
    return await_outcome(reading);
  }
  const pid_t daemon = ::fork();
  if (daemon != 0) ::_exit(daemon < 0 ? cannot_detach() : 0);
  ::setsid();
  return WaitingCommand(std::move(writing));
}

}  // namespace postern
