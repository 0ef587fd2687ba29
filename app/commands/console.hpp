#pragma once

#include "app/commands/command.hpp"

namespace postern {

void add_console_command(Command& parent, CommonOptions& common);

}  // namespace postern
