#include "app/commands/command.hpp"

namespace postern {

void add_home_command(Command& /*parent*/, CommonOptions& /*common*/) {}

}  // namespace postern
