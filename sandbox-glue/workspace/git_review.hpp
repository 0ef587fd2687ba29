// Which changes to a repository's config may last.
#pragma once

#include <functional>
#include <set>

#include "sandbox-glue/workspace/git_config.hpp"

namespace postern::view {

// Whether it is known to make git run no program. `core.worktree` is not among those.
bool runs_nothing(const GitSetting& setting);
// These two take a setting's `pattern()`.
bool is_remote_address(std::string_view pattern);
bool chooses_remote(std::string_view pattern);
// The names of those that have an address.
std::set<std::string> remotes_in(const std::vector<GitSetting>& settings);
// Git takes the name of a remote that has no address for a path.
bool chooses_missing_remote(const GitSetting& setting, const std::set<std::string>& remotes);

struct GitReview {
  std::string config;                   // what the file should hold
  std::vector<std::string> refused;     // names of settings; none if it could not be parsed
  std::vector<std::string> redirected;  // addresses of remotes that have changed or gone
};

// Keeps each setting of `now` that was in `before` or is known to run nothing. One that is refused
// gets its earlier value back. `may_be_worktree` judges a value of `core.worktree`. Settings are
// compared with one another only if `settled`, since `git remote rename` takes several steps.
GitReview review_git_config(std::string_view before, std::string_view now, bool settled,
                            const std::function<bool(const std::string&)>& may_be_worktree);

}  // namespace postern::view
