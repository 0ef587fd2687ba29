// What a working directory belongs to.
#pragma once

#include <optional>

#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

// Outside a repository, both are the working directory.
struct Project {
  Path checkout;  // the top of the worktree
  Path root;      // the same for all worktrees of a repository
};

// A repository counts only if it is this user's, and could be given to a sandbox. A checkout shares
// another's root only on that one's word, which no sandbox can have given.
Project find_project(const Path& working_directory);

// Why `place` can't be given to a sandbox.
std::optional<std::string> objection_to(const Path& place, const Path& home);
Path home_of_account();

// Whether the checkout's own git directory appeared where a sandbox was at work.
bool is_made_in_a_run(const Path& checkout);
// The extended attribute that says so.
inline constexpr const char* made_in_a_run = "user.postern.new";

}  // namespace postern::view
