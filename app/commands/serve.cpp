#include "app/commands/command.hpp"

namespace postern {

void add_serve_command(Command& /*parent*/, CommonOptions& /*common*/) {}

}  // namespace postern
