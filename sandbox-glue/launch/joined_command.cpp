#include "sandbox-glue/launch/joined_command.hpp"

#include <fcntl.h>
#include <sched.h>

#include <csignal>

#include "proxy/io/sockets.hpp"
#include "sandbox-glue/view/stage.hpp"

namespace postern {
namespace {

// The original descriptor could be opened anew for writing, and one on a read-only mount can't.
Result<UniqueFd> open_on_read_only_mount(const std::string& path) {
  auto job = NamespaceJob::start([&path](const NamespaceJob::Finish& finish) -> Error {
    if (::unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) {
      return fail_errno("cannot make a mount namespace").error();
    }
    if (auto bound = view::bind_read_only(path); !bound) return bound.error();
    NamespaceJob::Outcome outcome;
    if (outcome.descriptors.emplace_back(::open(path.c_str(), O_RDONLY))) finish(outcome);
    return fail_errno("cannot open it").error();
  });
  auto outcome = job ? (*job)->outcome() : pass(job);
  if (!outcome) return fail("stdin: {}; pipe the file through cat", outcome.error().message);
  if (outcome->descriptors.empty()) return fail("too many open files; raise `ulimit -n`");
  return std::move(outcome->descriptors.front());
}

void copy_file_offset(const UniqueFd& from, const UniqueFd& to) {
  ::lseek(to.get(), ::lseek(from.get(), 0, SEEK_CUR), SEEK_SET);
}

UniqueFd copy_of_stream(int fd) {
  return UniqueFd(fd == sandbox_pty ? ::open("/dev/null", O_RDWR | O_CLOEXEC)
                                    : ::fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

}  // namespace

Task<Result<std::unique_ptr<JoinedCommand>>> JoinedCommand::create(std::filesystem::path socket,
                                                                   StandardStreams streams) {
  auto control = connect_unix(socket);
  if (!control) co_return pass(control);
  const int fd = control->get();
  auto command = std::make_unique<JoinedCommand>(std::move(*control));
  if (const auto path = input_file_path(streams[STDIN_FILENO])) {
    auto file = open_on_read_only_mount(*path);
    if (!file) co_return pass(file);
    command->own_input_ = copy_of_stream(streams[STDIN_FILENO]);
    command->given_input_ = std::move(*file);
    copy_file_offset(command->own_input_, command->given_input_);
    streams[STDIN_FILENO] = command->given_input_.get();
  }
  std::array<UniqueFd, 3> given;
  for (std::size_t at = 0; at < given.size(); ++at) given[at] = copy_of_stream(streams[at]);
  if (send_with_fds(fd, stream_letters(streams), given) < 0) {
    co_return fail_errno("cannot give the command its streams");
  }
  const auto report = co_await command->next_report();
  if (report != InitReport::ready) co_return fail("the sandbox could not start the command");
  co_return std::move(command);
}

Task<int> JoinedCommand::wait() {
  co_await reports_ended();
  // Whoever reads stdin next goes on where the command left off.
  if (given_input_) copy_file_offset(given_input_, own_input_);
  co_return reported_status().value_or(signalled_status + SIGKILL);
}

}  // namespace postern
