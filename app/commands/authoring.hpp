// The commands that help to write a policy. Each is defined in the file of its name.
#pragma once

#include "app/commands/command.hpp"

namespace postern {

void add_learn_command(Command& parent, CommonOptions& common);
void add_import_command(Command& parent, CommonOptions& common);
void add_replay_command(Command& audit, CommonOptions& common);

}  // namespace postern
