// `postern trust`: shows what a project's `.postern.yaml` allows, and keeps the user's yes.
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "app/commands/commands.hpp"
#include "app/config/layers/project_file.hpp"
#include "app/config/layers/project_summary.hpp"
#include "app/state/project_trust.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/view/project.hpp"

namespace postern {
namespace {

struct TrustOptions {
  std::string directory;
  bool yes = false;
  bool show = false;
  bool list = false;
  bool revoke = false;
  bool forget = false;
  bool as_json = false;
};

using ProjectTerms = std::vector<ProjectTerm>;

std::string terms_as_text(const ProjectTerms& terms) {
  std::string text;
  std::string_view heading;
  for (const ProjectTerm& term : terms) {
    if (std::exchange(heading, term.heading) != term.heading)
      text += fmt::format("\n{}:\n", heading);
    text += fmt::format("  {}\n", term.text);
  }
  return text;
}

std::string terms_lacking_in(const ProjectTerms& other, const ProjectTerms& terms, char mark) {
  const std::set known(other.begin(), other.end());
  std::string text;
  for (const ProjectTerm& term : terms) {
    if (!known.contains(term)) text += fmt::format("  {} {}: {}\n", mark, term.heading, term.text);
  }
  return text;
}

std::string changes_as_text(const TrustedVersion& last, ProjectLayer layer, const ProjectTerms& now,
                            const Config& own) {
  layer.files = last.files;
  const auto before = summarize_project(layer, own);
  std::string changes;
  if (before) {
    changes = terms_lacking_in(now, *before, '-') + terms_lacking_in(*before, now, '+');
  } else {
    changes =
        fmt::format("  unknown, so read all of the above: {}\n", printable(before.error().message));
  }
  return fmt::format("\nChanges from what you trusted at {}:\n{}", printable(last.trusted_at),
                     changes.empty() ? "  none in what it allows or restricts\n" : changes);
}

// Fails as a `run` with these files would.
Result<std::string> describe_for_trust(const ProjectLayer& layer, const ProjectTrust& trust,
                                       ConfigChoice choice) {
  auto own = load_config(choice);
  if (!own) return pass(own);
  choice.project = [&layer] { return ProjectLayers{layer.checkout, {layer}}; };
  auto joined = load_config(choice);
  if (!joined) return pass(joined);
  if (joined->missing_path) warn(joined->missing_path->message);
  auto terms = summarize_project(layer, *own);
  if (!terms) return pass(terms);

  std::string text = view::shown(layer.checkout / project_file_name);
  for (const auto& [name, bytes] : layer.files) {
    if (name != project_file_name) text += ", with " + name + ",";
  }
  if (layer.files.empty()) {
    text += " does not exist.\n";
  } else if (terms->empty()) {
    text += " allows and restricts nothing.\n";
  } else {
    text += " says that a sandbox in this project can:\n" + terms_as_text(*terms);
  }
  if (!trust.versions.empty() && trust.versions.front().files != layer.files) {
    text += changes_as_text(trust.versions.front(), layer, *terms, *own);
  }
  return text;
}

bool user_agrees_to_trust() {
  // Keys that were typed before the question are no answer to it.
  ::tcflush(STDIN_FILENO, TCIFLUSH);
  if (print_output("\nTrust it? [y/N] ") != 0) return false;
  std::string answer;
  for (char key = 0; ::read(STDIN_FILENO, &key, 1) == 1 && key != '\n';) answer += key;
  answer = to_lower(trim(answer));
  return answer == "y" || answer == "yes";
}

int show_and_trust(const view::Project& project, const TrustStore& store,
                   const TrustOptions& options, const ConfigChoice& choice) {
  // An error can quote the file.
  const auto refuse = [](const Error& error) {
    return report(exit_usage, "{}", printable(error.message, 4096));
  };
  const auto trust = store.of(project.root);
  if (!trust) return report(trust.error(), exit_failure);
  auto files = read_project_files(project.checkout);
  if (!files) return refuse(files.error());
  if (files->empty()) {
    if (const auto misspelt = misspelling_in(project.checkout); !misspelt.empty()) {
      return report({misspelt}, exit_failure);
    }
    if (trust->versions.empty()) {
      return report(exit_failure, "there is no {}",
                    view::shown(project.checkout / project_file_name));
    }
  }
  const ProjectLayer layer{project.checkout, project.root, std::move(*files), true};
  const auto text = describe_for_trust(layer, *trust, choice);
  if (!text) return refuse(text.error());
  if (const int status = print_output(*text); status != 0 || options.show) return status;
  if (!trust->revoked && !trust->versions.empty() && trust->versions.front().files == layer.files) {
    return print_output("\nYou trust it already.\n");
  }
  if (!options.yes) {
    if (::isatty(STDIN_FILENO) == 0 || ::isatty(STDOUT_FILENO) == 0) {
      return report(exit_failure,
                    "nothing was trusted, since there is no terminal to ask on; read the above, "
                    "then add --yes");
    }
    if (!user_agrees_to_trust()) return report(exit_failure, "nothing was trusted");
  }
  if (const auto kept = store.trust(project.root, layer.files); !kept) {
    return report(kept.error(), exit_failure);
  }
  return print_output("\nTrusted, until it changes.\n");
}

int list_trusted_projects(const TrustStore& store, bool as_json) {
  const auto projects = store.all();
  if (!projects) return report(projects.error(), exit_failure);
  json::array objects;
  Table rows{{"PROJECT", "STATE", "VERSIONS", "LAST TRUSTED"}};
  for (const ProjectTrust& trust : *projects) {
    const std::string& time = trust.versions.front().trusted_at;
    objects.push_back(json::object{{"project", to_json(trust.root.native())},
                                   {"revoked", trust.revoked},
                                   {"versions", trust.versions.size()},
                                   {"trusted_at", to_json(time)}});
    rows.push_back({printable(trust.root.native()), trust.revoked ? "revoked" : "trusted",
                    std::to_string(trust.versions.size()), printable(time)});
  }
  if (as_json) return print_json(objects);
  return print_output(projects->empty() ? "No project is trusted.\n" : format_table(rows));
}

int take_trust_back(const view::Project& project, const TrustStore& store, bool forget) {
  const auto taken = forget ? store.forget(project.root) : store.revoke(project.root);
  if (!taken) return report(taken.error(), exit_failure);
  const std::string name = view::shown(project.root);
  if (!*taken) return report(exit_failure, "{} is not trusted; see `postern trust --list`", name);
  return print_output(
      forget ? fmt::format("Forgot {}, with its restrictions.\n", name)
             : fmt::format("Revoked {}. Its restrictions bind until `postern trust --forget`.\n",
                           name));
}

int run_trust(const TrustOptions& options, const CommonOptions& common) {
  const std::array modes{options.yes, options.show, options.list, options.revoke, options.forget};
  if (std::ranges::count(modes, true) > 1) {
    return report(exit_usage, "give one of --yes, --show, --list, --revoke and --forget");
  }
  if (options.list ? !options.directory.empty() : options.as_json) {
    return report(exit_usage, "--list takes no directory, and only --list takes --json");
  }
  const auto state = common.state_directory();
  if (!state) return report(state.error(), exit_usage);
  const TrustStore store(*state);
  if (options.list) return list_trusted_projects(store, options.as_json);
  std::error_code error;
  const auto directory =
      std::filesystem::absolute(options.directory.empty() ? "." : options.directory, error);
  if (error) return report({"cannot find the working directory: " + error.message()}, exit_failure);
  const bool takes_back = options.revoke || options.forget;
  if (view::is_folder(directory)) {
    const auto project = view::find_project(directory);
    if (takes_back) return take_trust_back(project, store, options.forget);
    return show_and_trust(project, store, options, common.config);
  }
  if (!takes_back) return report(exit_usage, "{} is not a directory", view::shown(directory));
  // A project that has been deleted must not be taken for the one around it.
  const auto gone = view::resolve(directory).path;
  return take_trust_back({gone, gone}, store, options.forget);
}

}  // namespace

void add_trust_command(Command& parent, CommonOptions& common) {
  const auto options = std::make_shared<TrustOptions>();
  auto command =
      parent.subcommand("trust", "Show what a project's .postern.yaml allows, and trust it");
  command.flag("--yes", options->yes, "Trust it without asking");
  command.flag("--show", options->show, "Only check it and show what it allows");
  command.flag("--revoke", options->revoke, "Stop trusting it; its restrictions still bind");
  command.flag("--forget", options->forget, "Stop trusting it, and drop its restrictions too");
  command.flag("--list", options->list, "List the projects that were trusted");
  command.flag("--json", options->as_json, "Print that list as JSON");
  command.optional_argument("DIRECTORY", options->directory,
                            "The project (default: this directory)");
  command.action([options, &common] { return run_trust(*options, common); });
}

}  // namespace postern
