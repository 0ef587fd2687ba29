#include "app/commands/command.hpp"

namespace postern {

void add_prompts_command(Command& /*parent*/, CommonOptions& /*common*/) {}

}  // namespace postern
