// The user's global settings that decide what a commit holds, and that name a program.
#pragma once

#include "sandbox-glue/view/paths.hpp"
#include "sandbox-glue/workspace/git_config.hpp"

namespace postern::view {

// The config of `git lfs install`, if the user has that filter. It fails where git-lfs is missing.
std::string lfs_filter_config(const std::vector<GitSetting>& global);

// A line for each other filter, merge driver or hook that `checkout` would use outside.
// `attributes` is the text of the user's global ones.
std::vector<std::string> warnings_of_absent_filters(const std::vector<GitSetting>& global,
                                                    std::string attributes, const Path& checkout,
                                                    const Path& home);

}  // namespace postern::view
