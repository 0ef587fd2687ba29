#include "app/usage/command.hpp"

#include <unistd.h>

#include <CLI/CLI.hpp>

#include "app/state/project_trust.hpp"
#include "app/usage/completion.hpp"
#include "app/usage/manual.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"

namespace postern {

struct Command::Parser {
  struct Remainder {
    std::string name;
    std::vector<std::string>* values;
    std::size_t after = 0;  // so many arguments
    bool is_required = true;
  };

  CommonOptions common;
  std::function<int()> chosen_action;
  std::map<const CLI::App*, Remainder> remainders;
  std::map<const CLI::App*, std::vector<std::string>*> lists;
};

namespace {

constexpr const char* common_group = "Common options";

// An empty value is usually an unset shell variable, and must not read as "use the default".
std::string refuse_empty(const std::string& value) {
  return value.empty() ? "the value is empty" : "";
}

void add_common_options(CLI::App& app, CommonOptions& common) {
  const auto add = [&app](const char* names, const char* value_name, std::string& value,
                          const char* help) {
    app.add_option(names, value, help)
        ->type_name(value_name)
        ->check(refuse_empty)
        ->group(common_group);
  };
  add("-c,--config", "FILE", common.config.file, "The config file");
  add("--profile", "NAME", common.config.profile, "Read NAME.yaml in the config directory");
  add("--state-dir", "DIR", common.state_directory_flag, "Where Postern keeps its state");
}

const CLI::App* find_subcommand(const CLI::App& app, const std::string& name) {
  const auto found =
      app.get_subcommands([&name](const CLI::App* child) { return child->check_name(name); });
  return found.empty() ? nullptr : found.front();
}

bool takes_value(const CLI::App& app, const std::string& name) {
  const CLI::Option* option = app.get_option_no_throw(name);
  return option != nullptr && option->get_items_expected_max() > 0;
}

struct CommandLine {
  const CLI::App* command;
  std::string command_name = "postern";
  std::vector<std::string> own;        // for CLI11
  std::vector<std::string> remainder;  // another program's, or a list
};

// CLI11 gives meaning to `[a,b]`, `{}`, `++` and more, differently in each release, so another
// program's arguments never pass through it.
CommandLine divide(const CLI::App& root, const Command::Parser& parser,
                   const std::vector<std::string>& words) {
  CommandLine line{&root};
  std::size_t arguments = 0;  // before a remainder
  for (auto word = words.begin(); word != words.end(); ++word) {
    const bool is_option = word->size() > 1 && word->starts_with('-') && *word != "--";
    const auto taker = parser.remainders.find(line.command);
    if (!is_option && taker != parser.remainders.end() &&
        (*word == "--" || arguments++ == taker->second.after)) {
      line.remainder.assign(*word == "--" ? word + 1 : word, words.end());
      break;
    }
    if (!is_option && parser.lists.contains(line.command)) {
      if (*word != "--") {
        line.remainder.push_back(*word);
        continue;
      }
      line.remainder.insert(line.remainder.end(), word + 1, words.end());
      break;
    }
    line.own.push_back(*word);
    if (!is_option) {
      if (const CLI::App* child = find_subcommand(*line.command, *word)) {
        line.command = child;
        line.command_name += " " + *word;
      }
    } else if (word->starts_with("--") && word->find('=') == word->size() - 1) {
      // CLI11 would take the next word as the value of `--name=`.
      line.own.back().pop_back();
      line.own.emplace_back();
    } else if (takes_value(*line.command, *word) && word + 1 != words.end()) {
      line.own.push_back(*++word);
    }
  }
  return line;
}

CommandTree tree_of(const CLI::App& app, const Command::Parser& parser, const std::string& path) {
  CommandTree tree{.name = app.get_name(), .path = path, .help = app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_positional()) {
      tree.arguments.push_back(
          {.name = option->get_name(true),
           .help = option->get_description(),
           .required = option->get_required(),
           .repeatable = parser.lists.contains(&app),
           .is_command_line = parser.remainders.contains(&app) &&
                              parser.remainders.at(&app).name == option->get_name(true)});
      continue;
    }
    OptionUsage usage{
        .help = option->get_description(),
        .repeatable = option->get_trigger_on_parse(),
        .common = option->get_group() == common_group || option == app.get_help_ptr()};
    if (option->get_items_expected_max() > 0) usage.value_name = option->get_type_name();
    for (const auto& name : option->get_snames()) usage.names.push_back("-" + name);
    for (const auto& name : option->get_lnames()) usage.names.push_back("--" + name);
    tree.options.push_back(std::move(usage));
  }
  for (const CLI::App* child : app.get_subcommands([](const CLI::App*) { return true; })) {
    tree.subcommands.push_back(tree_of(*child, parser, path + " " + child->get_name()));
  }
  return tree;
}

int usage_error(const CommandLine& line, std::string_view cause) {
  const bool runs =
      line.command_name == "postern run" || line.command_name == "postern session exec";
  return report(runs ? exit_run_failure : exit_usage, "{}; see '{} --help'", printable(cause),
                line.command_name);
}

}  // namespace

Command Command::subcommand(const std::string& name, const std::string& help) {
  app_->require_subcommand(1);
  CLI::App* child = app_->add_subcommand(name, help);
  child->require_subcommand(0);
  add_common_options(*child, parser_->common);
  return {*child, *parser_};
}

void Command::flag(const std::string& names, bool& value, const std::string& help) {
  app_->add_flag(names, value, help);
}

void Command::option(const std::string& names, const std::string& value_name, std::string& value,
                     const std::string& help) {
  app_->add_option(names, value, help)->type_name(value_name)->check(refuse_empty);
}

void Command::option(const std::string& names, const std::string& value_name,
                     std::optional<std::string>& value, const std::string& help) {
  const auto set = [&value](const std::string& given) { value = given; };
  app_->add_option_function<std::string>(names, set, help)
      ->type_name(value_name)
      ->check(refuse_empty);
}

void Command::option(const std::string& names, const std::string& value_name,
                     std::vector<std::string>& values, const std::string& help) {
  const auto append = [&values](const std::string& value) { values.push_back(value); };
  app_->add_option_function<std::string>(names, append, help)
      ->type_name(value_name)
      ->trigger_on_parse();
}

void Command::argument(const std::string& name, std::string& value, const std::string& help) {
  app_->add_option(name, value, help)->type_name("")->required();
}

void Command::optional_argument(const std::string& name, std::string& value,
                                const std::string& help) {
  app_->add_option(name, value, help)->type_name("");
}

void Command::arguments(const std::string& name, std::vector<std::string>& values,
                        const std::string& help) {
  // As in `remaining_arguments`.
  app_->add_option(name, CLI::callback_t(), help)->type_name("")->expected(1, -1);
  parser_->lists[app_] = &values;
}

void Command::remaining_arguments(const std::string& name, std::vector<std::string>& values,
                                  const std::string& help) {
  // This only puts it into the help: `divide` takes the values.
  app_->add_option(name, CLI::callback_t(), help)->type_name("")->expected(1, -1);
  parser_->remainders[app_] = {name, &values};
}

void Command::optional_remaining_arguments(const std::string& name,
                                           std::vector<std::string>& values,
                                           const std::string& help) {
  const auto is_argument = [](const CLI::Option* option) { return option->get_positional(); };
  const std::size_t before = std::as_const(*app_).get_options(is_argument).size();
  remaining_arguments(name, values, help);
  parser_->remainders[app_] = {name, &values, before, false};
}

void Command::action(std::function<int()> run) {
  app_->callback([parser = parser_, run = std::move(run)] { parser->chosen_action = run; });
}

void CommonOptions::add_policy_flags(Command& command) {
  command.option("--allow", "RULE", config.flags.allow, "Allow a host, such as example.com");
  command.option("--deny", "RULE", config.flags.deny, "Deny a host, whatever else allows it");
  command.option("--preset", "NAME", config.flags.presets,
                 "Add a built-in set of rules; see `postern preset list`");
  command.option("--credential", "NAME", config.flags.credentials,
                 "Enable a credential that the config defines");
  command.option("--unlisted", "MODE", config.flags.unlisted,
                 "What a host that no rule names gets: ask, deny or learn");
}

void CommonOptions::join_project() {
  std::error_code error;
  auto directory = std::filesystem::current_path(error);
  if (error) return;
  config.project = [store = TrustStore(state_directory().value_or("")),
                    directory = std::move(directory)] { return store.layers_for(directory); };
}

Result<std::filesystem::path> CommonOptions::state_directory() const {
  const auto variable = [](const char* name) {
    return std::filesystem::path(environment_value(name));
  };
  std::filesystem::path path = state_directory_flag;
  if (path.empty()) path = variable("POSTERN_STATE_DIR");
  if (const auto base = variable("XDG_STATE_HOME"); path.empty() && base.is_absolute()) {
    path = base / "postern";
  }
  if (const auto home = variable("HOME"); path.empty() && home.is_absolute()) {
    path = home / ".local/state/postern";
  }
  if (path.empty()) return fail("HOME is not set, so there is no state directory; use --state-dir");
  std::error_code error;
  auto absolute = std::filesystem::absolute(path, error);
  if (error) return fail("cannot find the state directory {}: {}", path.native(), error.message());
  return absolute.lexically_normal();
}

Result<std::string> read_input_file(const std::string& file) {
  return file == "-" ? read_all(STDIN_FILENO) : read_file(file);
}

int run_command_line(std::span<const AddCommand> commands, int argc, char** argv) {
  CLI::App app("The only network exit of a sandbox.", "postern");
  app.set_version_flag("--version", "postern " POSTERN_VERSION);

  Command::Parser parser;
  add_common_options(app, parser.common);
  Command root(app, parser);
  for (const AddCommand add : commands) add(root, parser.common);
  add_completion_command(root, parser.common);
  if (argc <= 1) return print_output(app.help());
  // The shells' scripts and `cmake --install` call these two.
  if (argv[1] == std::string_view("internal-complete")) {
    return print_output(
        complete_command_line(tree_of(app, parser, "postern"), {argv + 2, argv + argc}));
  }
  if (argc == 3 && argv[1] == std::string_view("internal-manual")) {
    const auto written = write_manual(tree_of(app, parser, "postern"), argv[2]);
    return written ? 0 : report(written.error(), exit_failure);
  }

  CommandLine line = divide(app, parser, {argv + 1, argv + argc});
  try {
    app.parse(std::vector(line.own.rbegin(), line.own.rend()));
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    auto unknown = app.remaining(true);
    std::erase(unknown, "--");
    if (unknown.empty()) return usage_error(line, error.what());
    return usage_error(line, fmt::format("'{}' is not known here", unknown.front()));
  }
  if (const auto taker = parser.remainders.find(line.command); taker != parser.remainders.end()) {
    if (line.remainder.empty() && taker->second.is_required) {
      return usage_error(line, taker->second.name + " is required");
    }
    *taker->second.values = std::move(line.remainder);
  } else if (const auto list = parser.lists.find(line.command); list != parser.lists.end()) {
    *list->second = std::move(line.remainder);
  }
  parser.common.own_words = std::move(line.own);
  return parser.chosen_action();
}

}  // namespace postern
