#pragma once

#include "proxy/ipc/session_messages.hpp"

namespace postern {

// Lines that say what a run was refused and which flags would allow it. Empty if nothing was.
std::string closing_list(const SessionSummary& summary);

// Lines that say what a run changed outside the sandbox, or may have. Empty if it only read.
std::string closing_writes(const std::vector<Written>& written);

// A line that says how many tokens a run spent. Empty if it spent none.
std::string closing_spending(const Tokens& spent, std::optional<std::uint64_t> budget);

// Without the refusals of just the hosts and paths that these rules spell out.
SessionSummary without_unreported(SessionSummary summary, const std::vector<Rule>& unreported);

}  // namespace postern
