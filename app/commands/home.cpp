#include "sandbox-glue/view/home.hpp"

#include "app/commands/commands.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

enum class HomeVerb { path, reset };

int run_home_command(HomeVerb verb, const std::string& directory, const CommonOptions& common) {
  const auto state = common.state_directory();
  if (!state) return report(state.error(), exit_usage);
  std::error_code error;
  const auto project = std::filesystem::absolute(directory.empty() ? "." : directory, error);
  if (error) return report({"cannot find the working directory: " + error.message()}, exit_failure);

  const auto home = view::private_home_path(*state, project);
  if (verb == HomeVerb::path) return print_output(home.native() + '\n');
  const auto existed = view::reset_private_home(*state, project);
  if (!existed) return report(existed.error(), exit_failure);
  return print_output(*existed ? fmt::format("Deleted {}\n", printable(home.native()))
                               : "This project has no private home.\n");
}

}  // namespace

void add_home_command(Command& parent, CommonOptions& common) {
  auto home = parent.subcommand("home", "Find or wipe the home that `run` keeps for a project");
  const auto add = [&](HomeVerb verb, const std::string& name, const std::string& help) {
    auto command = home.subcommand(name, help);
    auto directory = std::make_shared<std::string>();
    command.optional_argument("DIRECTORY", *directory, "The project (default: this directory)");
    command.action(
        [verb, directory, &common] { return run_home_command(verb, *directory, common); });
  };
  add(HomeVerb::path, "path", "Print where the home is kept");
  add(HomeVerb::reset, "reset", "Delete the home, with its caches and history");
}

}  // namespace postern
