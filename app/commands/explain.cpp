#include "app/commands/command.hpp"

namespace postern {

void add_explain_command(Command& /*parent*/, CommonOptions& /*common*/) {}

}  // namespace postern
