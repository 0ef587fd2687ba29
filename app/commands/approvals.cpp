#include "app/commands/command.hpp"

namespace postern {

void add_approvals_command(Command& /*parent*/, CommonOptions& /*common*/) {}

}  // namespace postern
