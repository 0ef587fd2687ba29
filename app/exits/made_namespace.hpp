// The namespaces that Postern makes for guests. A mounted namespace outlives every process, so a
// note of it is stored before it gets its path, and goes only after it has. Whenever the daemon is
// killed, the next one can tell what is its own to remove.
#pragma once

#include <filesystem>

#include "app/exits/exit_plan.hpp"

namespace postern {

// For a new session's plan: makes the namespace of a tap if it is missing. What is made stays until
// `remove_noted_namespace`, even after a failure.
Task<Result<>> make_missing_namespace(ExitPlan& plan, std::filesystem::path note);

// Leaves whatever has taken that namespace's place. The note may be missing.
Task<> remove_noted_namespace(std::filesystem::path note);

}  // namespace postern
