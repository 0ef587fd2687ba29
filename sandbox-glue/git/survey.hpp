// Finds the git directories to serve, and each way by which the host's git gets to them.
#pragma once

#include "sandbox-glue/git/plan.hpp"
#include "sandbox-glue/git/views.hpp"

namespace postern::view {

struct GitSurvey {
  GitPlan plan;
  std::set<Path> pointers;  // `.git` files, which must not change
  std::set<Path> pins;      // directories and links, which must keep their names
  std::set<Path> native;    // directories in a view that the sandbox gets as they are
  // Where the host's git goes from the top of a workspace, with no check in between.
  std::set<Path> vital;
  std::set<Path> to_park;          // git directories with a gitlink that the sandbox could fill
  std::map<Path, Path> checkouts;  // by git directory
};

// Empty for a bare repository.
Path work_tree_of(const Path& git_directory);

Result<GitSurvey> survey_git(const GitViewRequest& request);

// That one, and those of its submodules and worktrees, at any depth.
std::vector<Path> git_directories_in(const Path& git_directory);

}  // namespace postern::view
