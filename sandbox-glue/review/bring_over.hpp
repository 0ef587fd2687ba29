// What becomes of a private git directory once its sandbox has ended. Each step can run again.
#pragma once

#include "sandbox-glue/review/git_copy.hpp"

namespace postern::view {

// Puts its config, hooks and whatever else git might run into the store.
Result<> hold_back(const HeldStore& store, const GitCopy& copy);

struct GitWork {
  std::vector<std::string> headlines;  // none if there is nothing to bring over
  std::string details;                 // the commits and staged paths
};

std::string in_few_words(std::vector<std::string> headlines);

// Safe for a terminal. The host is not written.
Result<GitWork> describe_git_work(const GitCopy& copy);

// Gives the host the objects, refs, stash, index and HEAD, and removes the copy if that all went
// well. New gitlinks are parked, unless the user has reviewed them. Gives lines for the user, with
// paths relative to `project`.
Result<std::vector<std::string>> bring_over(const HeldStore& store, const GitCopy& copy,
                                            const Path& project);

}  // namespace postern::view
