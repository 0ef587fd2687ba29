#include <fcntl.h>

#include <csignal>

#include "app/children/children.hpp"
#include "app/commands/commands.hpp"
#include "app/commands/git_signer.hpp"
#include "sandbox-glue/launch/init.hpp"

namespace {

// Otherwise a socket or a log could get the number of a closed stream, and its output.
bool fill_standard_descriptors() {
  for (int fd = 0; fd <= 2; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0 && ::open("/dev/null", O_RDWR) != fd) return false;
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  if (!fill_standard_descriptors()) return postern::exit_failure;
  // If this were inherited as ignored, children's exit statuses would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  if (argc == 1 && argv[0] == postern::sandbox_init_path) postern::run_sandbox_init();
  if (argc > 2 && std::string_view(argv[1]) == "-Y")
    return postern::run_git_signer({argv, static_cast<std::size_t>(argc)});
  if (argc == 2) {
    if (const auto status = postern::run_internal_command(argv[1])) return *status;
  }
  return postern::run_command_line(postern::all_commands, argc, argv);
}
