// Brings what the sandbox staged to the host's index.
#pragma once

#include "sandbox-glue/review/git_refs.hpp"

namespace postern::view {

// By path, a line for each stage: a letter for its flags, its mode, its object and the stage.
using StagedEntries = std::map<std::string, std::string>;

struct IndexChanges {
  Path index;            // the view's copy of the sandbox's
  StagedEntries before;  // only of the paths that differ, like `after`; empty for none
  StagedEntries after;
};

// Without running git: false if there is surely no change.
bool may_have_index_changes(const GitCopy& copy, const Path& worktree);
Result<IndexChanges> find_index_changes(const GitCopy& copy, const CleanView& view,
                                        const Path& worktree);

// The host's entry for a path is replaced if it is as it was. Gives the paths that were left out.
// With `parks`, the host's git does not look into a new gitlink until that is released.
Result<std::vector<std::string>> bring_index(const CleanView& view, const Path& worktree,
                                             const IndexChanges& changes, bool parks);

// A commit of the sandbox's whole index, which the host is given.
Result<std::string> commit_index(const CleanView& view, const IndexChanges& changes);

}  // namespace postern::view
