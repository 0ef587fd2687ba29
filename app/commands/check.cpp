#include "app/commands/command.hpp"

namespace postern {

void add_check_command(Command& /*parent*/, CommonOptions& /*common*/) {}

}  // namespace postern
