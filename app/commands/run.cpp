#include "app/commands/command.hpp"

namespace postern {

void add_run_command(Command& /*parent*/, CommonOptions& /*common*/) {}

}  // namespace postern
