#include "app/commands/command.hpp"

namespace postern {

void add_session_command(Command& /*parent*/, CommonOptions& /*common*/) {}

}  // namespace postern
