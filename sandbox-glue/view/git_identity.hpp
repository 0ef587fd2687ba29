// The user's git settings, as far as they are harmless inside.
#pragma once

#include "sandbox-glue/environment.hpp"
#include "sandbox-glue/git/ignore_list.hpp"
#include "sandbox-glue/view/mounts.hpp"
#include "sandbox-glue/workspace/git_config.hpp"

namespace postern::view {

// The user's global settings for the repository at `git_directory`, with includes followed.
std::vector<GitSetting> global_git_settings(const Environment& host, const Path& home,
                                            const Path& git_directory);

std::string global_git_attributes(const Mounts& mounts, const std::vector<GitSetting>& global,
                                  const Environment& host, const Path& home);

// Gives the sandbox the identity, some habits, the LFS filter, and the global attributes and ignore
// list, which goes into `ignored`. They stand in for the system's config, so `git config --global`
// works inside.
Result<Environment> mount_git_identity(Mounts& mounts, const std::vector<GitSetting>& global,
                                       const Environment& host, const Path& home,
                                       const IgnoreList& ignored);

}  // namespace postern::view
