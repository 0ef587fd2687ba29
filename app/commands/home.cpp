#include "sandbox-glue/view/home.hpp"

#include <array>
#include <utility>

#include "app/commands/commands.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/project/homes.hpp"
#include "sandbox-glue/project/old_homes.hpp"

namespace postern {
namespace {

using view::HomeState;
using view::Path;

struct HomeOptions {
  std::string directory;
  std::optional<std::string> name;
  bool json = false;
  bool dry_run = false;
  bool named = false;
  bool unknown = false;
};

const char* word_for(HomeState state) {
  constexpr std::array words{"present", "gone", "unknown", "named"};
  return words.at(static_cast<std::size_t>(state));
}

Result<Path> chosen_home(const Path& state, const HomeOptions& options) {
  if (options.name && !options.directory.empty()) return fail("give --home or a directory");
  if (options.name) return view::named_home_path(state, *options.name);
  std::error_code error;
  const auto directory =
      std::filesystem::absolute(options.directory.empty() ? "." : options.directory, error);
  if (error) return fail("cannot find the working directory: {}", error.message());
  // A slip of the pen, or a project that has been deleted, must not name the one around it.
  if (!view::is_folder(view::resolve(directory).path)) {
    return view::private_home_path(state, view::resolve(directory).path);
  }
  const auto sharing = view::find_sharing(state, directory);
  for (const auto& line : view::take_over_old_homes(state, directory, sharing)) log_line(line);
  return view::private_home_path(state, sharing.project);
}

int print_home_path(const Path& state, const HomeOptions& options) {
  const auto home = chosen_home(state, options);
  return home ? print_output(home->native() + '\n') : report(home.error(), exit_usage);
}

int reset_home(const Path& state, const HomeOptions& options) {
  const auto home = chosen_home(state, options);
  if (!home) return report(home.error(), exit_usage);
  const auto outcome = view::remove_home(*home);
  if (!outcome) return report(outcome.error(), exit_failure);
  if (*outcome == view::HomeRemoval::in_use) {
    return report(exit_failure, "a sandbox is using its home, {}; end it first",
                  view::shown(*home));
  }
  if (*outcome == view::HomeRemoval::removed) {
    return print_output(fmt::format("Deleted {}\n", view::shown(*home)));
  }
  return print_output(options.name ? "No home has that name.\n"
                                   : "This project has no private home.\n");
}

std::string owner_of(const view::ListedHome& home) {
  if (home.state == HomeState::named) return "--home " + view::shown(home.path.filename());
  return home.project ? view::shown(*home.project) : "-";
}

int print_homes(const Path& state, const HomeOptions& options) {
  json::array documents;
  Table rows{{"PROJECT", "STATE", "PATH"}};
  const auto text = [](const Path& path) { return json::value(printable(path.native(), 4096)); };
  for (const auto& home : view::list_homes(state)) {
    documents.push_back(json::object{
        {"path", text(home.path)},
        {"name", home.state == HomeState::named ? text(home.path.filename()) : json::value()},
        {"project", home.project ? text(*home.project) : json::value()},
        {"state", word_for(home.state)},
        {"in_use", home.is_in_use}});
    rows.push_back({owner_of(home),
                    fmt::format("{}{}", word_for(home.state), home.is_in_use ? ", in use" : ""),
                    view::shown(home.path)});
  }
  if (options.json) return print_json(documents);
  if (documents.empty()) return report(0, "there are no homes");
  return print_output(format_table(rows));
}

int prune_homes(const Path& state, const HomeOptions& options) {
  int status = 0;
  std::string text;
  for (const auto& home : view::list_homes(state)) {
    if (home.state != HomeState::gone && (home.state != HomeState::named || !options.named) &&
        (home.state != HomeState::unknown || !options.unknown)) {
      continue;
    }
    const Result<view::HomeRemoval> outcome = home.is_in_use    ? view::HomeRemoval::in_use
                                              : options.dry_run ? view::HomeRemoval::removed
                                                                : view::remove_home(home.path);
    if (!outcome) {
      status = report(outcome.error(), exit_failure);
      continue;
    }
    const char* verb = options.dry_run ? "Would delete" : "Deleted";
    text += fmt::format(
        "{} {} ({})\n", *outcome == view::HomeRemoval::in_use ? "In use, and kept:" : verb,
        view::shown(home.path), owner_of(home) == "-" ? "its project is unknown" : owner_of(home));
  }
  if (text.empty() && status == 0) text = "No home's project is gone.\n";
  return std::max(status, print_output(text));
}

}  // namespace

void add_home_command(Command& parent, CommonOptions& common) {
  auto home = parent.subcommand("home", "Find, list or wipe the homes that `run` keeps");
  const auto options = std::make_shared<HomeOptions>();
  const auto add = [&](const char* name, const char* help, auto work) {
    auto command = home.subcommand(name, help);
    command.action([options, work, &common] {
      const auto state = common.state_directory();
      return state ? work(*state, *options) : report(state.error(), exit_usage);
    });
    return command;
  };
  for (auto command : {add("path", "Print where the home is kept", print_home_path),
                       add("reset", "Delete the home, with its caches and history", reset_home)}) {
    command.optional_argument("DIRECTORY", options->directory,
                              "In the project (default: this directory)");
    command.option("--home", "NAME", options->name, "The home of this name instead");
  }
  add("list", "List the homes and their projects", print_homes)
      .flag("--json", options->json, "Print JSON");
  auto prune = add("prune", "Delete the homes whose project is gone", prune_homes);
  prune.flag("--dry-run", options->dry_run, "Only say which would go");
  prune.flag("--unknown", options->unknown, "Also those whose project can't be told");
  prune.flag("--named", options->named, "Also those that have a name");
}

}  // namespace postern
