#pragma once

#include "proxy/ipc/session_messages.hpp"

namespace postern {

// Lines that say what a run was refused and which flags would allow it. Empty if nothing was.
std::string closing_list(const SessionSummary& summary);

}  // namespace postern
