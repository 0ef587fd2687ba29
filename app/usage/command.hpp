// What a command needs to declare itself. The parser behind this is slow to compile, so only
// command.cpp sees it.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "app/config/config.hpp"
#include "app/output/output.hpp"

namespace CLI {
class App;
}

namespace postern {

// Values are stored through the references when the command line is parsed.
class Command {
 public:
  struct Parser;
  Command(CLI::App& app, Parser& parser) : app_(&app), parser_(&parser) {}

  Command subcommand(const std::string& name, const std::string& help);
  void flag(const std::string& names, bool& value, const std::string& help);
  void option(const std::string& names, const std::string& value_name, std::string& value,
              const std::string& help);
  void option(const std::string& names, const std::string& value_name,
              std::optional<std::string>& value, const std::string& help);
  // May be repeated, with one value each time.
  void option(const std::string& names, const std::string& value_name,
              std::vector<std::string>& values, const std::string& help);
  void argument(const std::string& name, std::string& value, const std::string& help);
  void optional_argument(const std::string& name, std::string& value, const std::string& help);
  // Any number, none included.
  void arguments(const std::string& name, std::vector<std::string>& values,
                 const std::string& help);
  // Everything from the first argument on, or after `--`, untouched. At least one is required.
  void remaining_arguments(const std::string& name, std::vector<std::string>& values,
                           const std::string& help);
  // The same after the arguments so far, and there may be none.
  void optional_remaining_arguments(const std::string& name, std::vector<std::string>& values,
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
  std::vector<std::string> own_words;  // the arguments as typed, without another program's

  // `--allow`, `--deny`, `--preset`, `--credential` and `--unlisted`.
  void add_policy_flags(Command& command);
  // From now on `config` includes the working directory's `.postern.yaml`, as far as it is trusted.
  void join_project();
  // Absolute. Nothing is made.
  Result<std::filesystem::path> state_directory() const;
};

// Reads the file that an argument names. `-` is standard input.
Result<std::string> read_input_file(const std::string& file);

using AddCommand = void (*)(Command& parent, CommonOptions& common);

// Parses the command line and runs what it names. The help lists `commands` in their order.
int run_command_line(std::span<const AddCommand> commands, int argc, char** argv);

}  // namespace postern
