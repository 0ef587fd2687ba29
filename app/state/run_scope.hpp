// The scope in which a `run` keeps its saved answers: one for each project and config.
#pragma once

#include <optional>

#include "app/state/state_directory.hpp"
#include "sandbox-glue/project/sharing.hpp"

namespace postern {

std::string run_scope(const view::Path& project, const std::optional<view::Path>& config_file);

// The scope that a run has now in the directory which `scope` names. Any other is given back.
std::string present_scope(const view::Path& state_directory, const std::string& scope);

// Moves into the project's scopes the answers that its subdirectories and worktrees have saved for
// themselves.
Result<> take_over_old_answers(const StateDirectory& state, const view::Sharing& sharing);

}  // namespace postern
