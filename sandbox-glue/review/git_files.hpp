// The files of a private git directory, other than its objects, refs, index and config.
#pragma once

#include "sandbox-glue/changes/list.hpp"
#include "sandbox-glue/review/git_copy.hpp"

namespace postern::view {

// The places in `worktree`, a git directory, where the sandbox changed what git only records: HEAD,
// reflogs, the state of a merge or a rebase.
std::vector<Path> changed_records(const GitCopy& copy, const Path& worktree);

// Puts all the other changes there, such as hooks, into the store.
Result<> hold_other_files(const HeldStore& store, const GitCopy& copy, const Path& worktree);
// The reverse, for a new copy: the sandbox finds what it left.
Result<> show_held_files(const HeldStore& store, const GitCopy& copy);

// Gives the host one of `changed_records`, and false if the host's has changed too.
Result<bool> bring_record(const GitCopy& copy, const Path& worktree, const Path& place);
// Those that have the hash that their name says.
Result<> bring_large_files(const GitCopy& copy, const Path& repository);

bool is_object_name(std::string_view text);

}  // namespace postern::view
