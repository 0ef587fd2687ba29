// The input is tried as the command of an SSH client, and as its GIT_PROTOCOL.
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/content/git.hpp"
#include "proxy/wire/ssh/git_command.hpp"
#include "target.hpp"

namespace postern {

void fuzz(std::string_view input) {
  const auto protocol = passed_git_protocol(input);
  ensure(protocol.empty() || protocol == "version=1" || protocol == "version=2",
         "only a version passes");
  const auto command = GitCommand::parse(input);
  if (!command) return;
  const auto line = command->to_string();
  ensure(line.size() > limits::ssh_command_bytes || GitCommand::parse(line) == *command,
         "the origin gets what was judged");
  const auto& path = command->path;
  ensure(is_alnum_or("/._-~+@% ", path) && !path.starts_with('-') && !path.contains("../") &&
             !path.ends_with(".."),
         "a path has nothing for a shell, is no option, and does not climb");
  const auto endpoint = read_git_endpoint("POST", command->work().path);
  ensure(endpoint && endpoint->repository == command->content().repository,
         "rules see the repository that they would over HTTPS");
}

}  // namespace postern
