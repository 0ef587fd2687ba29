// Tab completion. The scripts in shells/ know no command: they ask `postern internal-complete`.
#pragma once

#include "app/usage/command.hpp"
#include "app/usage/command_tree.hpp"

namespace postern {

// `words` follow the program's name, and the last is the one being typed. The first line of the
// answer is `files`, `directories`, `words`, or `command N` if another program's line starts after
// N words. After `words` come the candidates, as WORD, a tab and a description. The shell picks
// those that fit, and for `--name=VALUE` they are values.
std::string complete_command_line(const CommandTree& root, const std::vector<std::string>& words);

// `postern completion SHELL`.
void add_completion_command(Command& parent, CommonOptions& common);

}  // namespace postern
