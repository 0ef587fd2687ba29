// The names that mean something in a workspace, at any depth.
#pragma once

#include <span>

#include "sandbox-glue/view/directory.hpp"

namespace postern::view {

// Files and directories from which an editor, a shell, an agent or a hook manager runs things.
std::span<const std::string_view> setting_names();
bool is_setting_name(std::string_view name);
// It lies in a setting's directory, and is ordinary work.
bool is_work_within_setting(const Path& place);
inline constexpr std::string_view work_within_setting = ".claude/worktrees";
// For going through a setting: the directory at `place`, unless it is that or no path can name it.
std::optional<Directory> child_to_search(const Directory& parent, const Path& place);

// Whether tools remove a directory on the way from `root` whole, which a mount in it would stop.
bool is_disposable(const Path& root, const Path& place);
// Whether it is part of a package, and so may be a test's published key.
bool is_in_package(const Path& place);
bool is_in_agents_worktree(const Path& place);

}  // namespace postern::view
