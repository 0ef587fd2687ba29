// Which changes to a repository's config may last.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace postern::view {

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
