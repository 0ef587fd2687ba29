// Where git keeps a checkout's repository.
#pragma once

#include <optional>

#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

// The way that git takes from `checkout`: through links and a `gitdir:` file, if `.git` is one.
Resolved follow_dot_git(const Path& checkout);
// The nearest directory above `place` that has a `.git`, or else the root.
Path checkout_above(const Path& place);
// Where the `.git` of `checkout` leads, be it a directory, a link or a `gitdir:` file.
std::optional<Path> git_directory_of(const Path& checkout);
// The directory with the config and the hooks. Only a linked worktree's is not `git_directory`.
Path common_directory_of(const Path& git_directory);
// Whether the repository names `checkout` as its worktree or submodule. A `.git` file alone proves
// nothing, since a sandbox may have written it.
bool acknowledges(const Path& git_directory, const Path& checkout);
// The checkout of a linked worktree.
Path checkout_of(const Path& git_directory);

// The bytes in an object's name, by the text of the repository's config.
std::size_t git_hash_size(std::string_view config);

struct IndexEntry {
  std::string path;
  bool is_submodule;
};

// What a repository tracks, as far as its index can be read.
std::vector<IndexEntry> read_git_index(const Path& git_directory);
std::vector<IndexEntry> parse_git_index(std::string_view index, std::size_t hash_size);

}  // namespace postern::view
