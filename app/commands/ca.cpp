#include "app/commands/command.hpp"

namespace postern {

void add_ca_command(Command& /*parent*/, CommonOptions& /*common*/) {}

}  // namespace postern
