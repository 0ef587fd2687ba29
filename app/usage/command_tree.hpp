// The commands as they declared themselves, which the manual and the completions are made from.
#pragma once

#include <string>
#include <vector>

namespace postern {

struct OptionUsage {
  std::vector<std::string> names;  // with their dashes, the long one last
  std::string value_name;          // empty for a flag
  std::string help;
  bool repeatable = false;
  bool common = false;  // every command takes it
};

struct ArgumentUsage {
  std::string name;
  std::string help;
  bool required = false;
  bool repeatable = false;
  bool is_command_line = false;  // another program's, from here to the end
};

struct CommandTree {
  std::string name;
  std::string path;  // such as "postern session create"
  std::string help;
  std::vector<OptionUsage> options;
  std::vector<ArgumentUsage> arguments;
  std::vector<CommandTree> subcommands;
};

}  // namespace postern
