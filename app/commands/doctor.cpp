#include "app/commands/command.hpp"

namespace postern {

void add_doctor_command(Command& /*parent*/, CommonOptions& /*common*/) {}

}  // namespace postern
