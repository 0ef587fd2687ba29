#include "app/commands/command.hpp"

#include <cstdlib>

#include <CLI/CLI.hpp>

namespace postern {

Command Command::subcommand(const std::string& name, const std::string& help) {
  app_->require_subcommand(1);
  CLI::App* child = app_->add_subcommand(name, help);
  child->require_subcommand(0);
  return {*child, *chosen_action_};
}

void Command::flag(const std::string& names, bool& value, const std::string& help) {
  app_->add_flag(names, value, help);
}

void Command::option(const std::string& names, const std::string& value_name, std::string& value,
                     const std::string& help) {
  app_->add_option(names, value, help)->type_name(value_name);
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

void Command::remaining_arguments(const std::string& name, std::vector<std::string>& values,
                                  const std::string& help) {
  // CLI11 would split an argument such as `[a,b]` if this were a list that takes extra arguments.
  const auto keep = [&values](const CLI::results_t& given) {
    values = given;
    return true;
  };
  constexpr int unbounded = CLI::detail::expected_max_vector_size;
  app_->positionals_at_end();
  app_->add_option(name, keep, help)->type_name("")->expected(unbounded, unbounded)->required();
}

void Command::action(std::function<int()> run) {
  app_->callback([chosen = chosen_action_, run = std::move(run)] { *chosen = run; });
}

void CommonOptions::add_policy_flags(Command& command) {
  command.option("--allow", "RULE", config.flags.allow, "Allow a host, such as example.com");
  command.option("--deny", "RULE", config.flags.deny, "Deny a host, whatever else allows it");
  command.option("--credential", "NAME", config.flags.credentials,
                 "Enable a credential that the config defines");
  command.option("--unlisted", "MODE", config.flags.unlisted,
                 "What a host that no rule names gets: ask, deny or learn");
}

Result<std::filesystem::path> CommonOptions::state_directory() const {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::filesystem::path(value == nullptr ? "" : value);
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

int report(const Error& error, int status) {
  fmt::print(stderr, "postern: {}\n", error.message);
  return status;
}

int run_command_line(int argc, char** argv) {
  CLI::App app("The only network exit of a sandbox.", "postern");
  app.fallthrough();
  app.set_version_flag("--version", "postern " POSTERN_VERSION);

  std::function<int()> action;
  CommonOptions common;
  Command root(app, action);
  root.option("-c,--config", "FILE", common.config.file, "The config file");
  root.option("--profile", "NAME", common.config.profile, "Read NAME.yaml in the config directory");
  root.option("--state-dir", "DIR", common.state_directory_flag, "Where Postern keeps its state");
  for (const auto add :
       {add_run_command, add_serve_command, add_check_command, add_explain_command,
        add_prompts_command, add_answer_command, add_approvals_command, add_session_command,
        add_ca_command, add_home_command, add_doctor_command}) {
    add(root, common);
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    std::string command = "postern";
    const CLI::App* deepest = &app;
    while (!deepest->get_subcommands().empty()) {
      deepest = deepest->get_subcommands().front();
      command += " " + deepest->get_name();
    }
    const auto unknown = app.remaining(true);
    const std::string cause =
        unknown.empty() ? error.what() : fmt::format("'{}' is not known here", unknown.front());
    return report({fmt::format("{}; see '{} --help'", cause, command)},
                  command == "postern run" ? exit_run_failure : exit_usage);
  }
  return action();
}

}  // namespace postern
