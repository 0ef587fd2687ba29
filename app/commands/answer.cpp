#include "app/commands/command.hpp"

namespace postern {

void add_answer_command(Command& /*parent*/, CommonOptions& /*common*/) {}

}  // namespace postern
