// `session exec`, which is to its command what `run` is to the first.
#include <algorithm>
#include <csignal>

#include "app/api/run_documents.hpp"
#include "app/commands/session/create.hpp"
#include "app/commands/session/found.hpp"
#include "app/run/terminal_approver.hpp"
#include "proxy/core/encoding.hpp"
#include "sandbox-glue/launch/job_control.hpp"
#include "sandbox-glue/launch/joined_command.hpp"

namespace postern {
namespace {

// Another process of the sandbox may keep the pty open.
constexpr std::chrono::seconds last_output_time{5};

struct ExecOptions {
  std::string name;
  std::vector<std::string> command;
};

api::NewCommand exec_document(std::vector<std::string> words, bool has_terminal) {
  if (words.empty()) {
    const auto shell = environment_value("SHELL");
    words.emplace_back(shell.empty() ? "/bin/sh" : shell);
  }
  for (auto& word : words) word = percent_encode(word);
  api::NewCommand document{std::move(words)};
  if (has_terminal) document.term = environment_value("TERM");
  return document;
}

Task<> finish_exec_output(TerminalRelay& relay) {
  const auto& streams = relay.streams();
  if (streams[STDOUT_FILENO] != sandbox_pty || streams[STDERR_FILENO] != sandbox_pty) {
    co_await relay.finish();
  } else {
    co_await within(last_output_time, relay.finish());
  }
}

Task<Result<int>> exec_in_session(const StateDirectory& state, const ExecOptions& options) {
  auto found = co_await find_session(state, options.name);
  if (!found) co_return pass(found);
  std::signal(SIGPIPE, SIG_IGN);
  JobControl job_control;
  std::unique_ptr<JoinedCommand> command;
  auto opened = TerminalRelay::open();
  if (!opened) co_return pass(opened);
  const auto relay = std::move(*opened);
  StandardStreams streams{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
  if (relay) streams = relay->streams();
  if (auto safe = check_standard_streams(streams); !safe) co_return pass(safe);

  const auto document = exec_document(options.command, relay != nullptr);
  const auto waiting =
      co_await found->process.post<api::CommandWaiting>(found->route("exec"), document);
  if (!waiting) co_return fail("{}", waiting.error().message);
  const auto socket = found->process.socket().parent_path() / waiting->socket;
  auto joined = co_await unless(JoinedCommand::create(socket, streams), job_control.interrupted());
  if (!joined) co_return fail("interrupted before the command started");
  if (!*joined) co_return pass(*joined);
  command = std::move(**joined);

  std::optional<TerminalApprover> approver;
  if (relay) {
    relay->attach(*command);
    approver.emplace(QuestionDesk::at(found->process, relay->changed()), *relay);
    co_await unless(approver->ready(), job_control.interrupted());
  }
  command->order(InitOrder::start);
  const int status = co_await job_control.attend(*command, relay.get());
  if (approver) {
    co_await unless(approver->finish(), job_control.interrupted());
    approver.reset();
    co_await unless(finish_exec_output(*relay), job_control.interrupted());
  }
  if (command->was_cut_off()) log_line("the command was cut off; has its run ended?");
  co_return status;
}

Task<int> session_exec(const StateDirectory& state, const ExecOptions& options) {
  const auto status = co_await exec_in_session(state, options);
  co_return status ? *status : report(status.error(), exit_run_failure);
}

}  // namespace

void add_session_exec_command(Command& session, CommonOptions& common) {
  const auto options = std::make_shared<ExecOptions>();
  Command command = session.subcommand("exec", "Run another command in a run's sandbox");
  command.argument("NAME", options->name, "The run's name or id");
  command.optional_remaining_arguments("COMMAND", options->command,
                                       "The command and its arguments (default: your shell)");
  act_on_state(command, common, options, session_exec);
}

}  // namespace postern
