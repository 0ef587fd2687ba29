// Keeps the sandbox from leaving something in the workspace that the host would run unasked.
#pragma once

#include "sandbox-glue/workspace/git_config.hpp"
#include "sandbox-glue/workspace/guard.hpp"
#include "sandbox-glue/workspace/scan.hpp"

namespace postern::view {

struct Workspace {
  Path working_directory;
  Path home;
  std::vector<Path> roots;   // the writable directories
  std::vector<Path> lifted;  // what `--write` names
  std::vector<GitSetting> global_git_settings;
};

// Makes hooks and auto-run settings read-only, and gives the guard what can't be mounted. It gives
// the git directories that it found.
std::vector<Path> protect_workspace(Mounts& mounts, Guard& guard, const Workspace& workspace,
                                    const Scan& found);

}  // namespace postern::view
