// What a command needs to declare itself. The parser behind this is slow to compile, so only
// command.cpp sees it.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "app/config/config.hpp"

namespace CLI {
class App;
}

namespace postern {

inline constexpr int exit_failure = 1;
inline constexpr int exit_usage = 2;
inline constexpr int exit_run_failure = 125;

// Values are stored through the references when the command line is parsed.
class Command {
 public:
  struct Parser;
  Command(CLI::App& app, Parser& parser) : app_(&app), parser_(&parser) {}

  Command subcommand(const std::string& name, const std::string& help);
  void flag(const std::string& names, bool& value, const std::string& help);
  void option(const std::string& names, const std::string& value_name, std::string& value,
              const std::string& help);
  // May be repeated, with one value each time.
  void option(const std::string& names, const std::string& value_name,
              std::vector<std::string>& values, const std::string& help);
  void argument(const std::string& name, std::string& value, const std::string& help);
  void optional_argument(const std::string& name, std::string& value, const std::string& help);
  // Everything from the first argument on, or after `--`, untouched. At least one is required.
  void remaining_arguments(const std::string& name, std::vector<std::string>& values,
                           const std::string& help);
  // What runs when this command is chosen. It gives the exit status.
  void action(std::function<int()> run);

 private:
  CLI::App* app_;
  Parser* parser_;
};

// `--config`, `--profile` and `--state-dir`, which every command takes, before or after its name.
struct CommonOptions {
  ConfigChoice config;
  std::string state_directory_flag;

  // `--allow`, `--deny`, `--preset`, `--credential` and `--unlisted`.
  void add_policy_flags(Command& command);
  // Absolute. Nothing is made.
  Result<std::filesystem::path> state_directory() const;
};

// Prints `postern: MESSAGE` on stderr and gives `status` back.
int report(const Error& error, int status);
// Prints `postern: warning: MESSAGE` on stderr.
void warn(std::string_view message);
// Writes to stdout at once. Gives 0, or `exit_failure` after saying why it could not.
int print_output(std::string_view text);
// Rows as lines, with their columns aligned.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

// Each is defined in the file of its name.
void add_answer_command(Command& parent, CommonOptions& common);
void add_approvals_command(Command& parent, CommonOptions& common);
void add_audit_command(Command& parent, CommonOptions& common);
void add_ca_command(Command& parent, CommonOptions& common);
void add_check_command(Command& parent, CommonOptions& common);
void add_connect_command(Command& parent, CommonOptions& common);
void add_credential_command(Command& parent, CommonOptions& common);
void add_doctor_command(Command& parent, CommonOptions& common);
void add_explain_command(Command& parent, CommonOptions& common);
void add_home_command(Command& parent, CommonOptions& common);
void add_preset_command(Command& parent, CommonOptions& common);
void add_prompts_command(Command& parent, CommonOptions& common);
void add_run_command(Command& parent, CommonOptions& common);
void add_serve_command(Command& parent, CommonOptions& common);
void add_session_command(Command& parent, CommonOptions& common);

// Parses the command line and runs what it names.
int run_command_line(int argc, char** argv);

}  // namespace postern
