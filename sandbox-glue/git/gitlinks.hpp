// The host's `git status` runs git in each gitlink that has a `.git`. While a sandbox could put one
// there, the gitlink is parked: marked in the host's index, so that git leaves it alone.
#pragma once

#include "sandbox-glue/git/index.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

std::size_t hash_size_in(const Path& git_directory);
// Reads the host's index, if it can. Gives whether it is split.
bool visit_git_index(const Path& git_directory, const std::function<void(const IndexItem&)>& visit);

// Parks each gitlink that is not among `trusted`.
Result<> park_gitlinks(const Path& git_directory, const IndexPaths& trusted);
Result<> release_gitlinks(const Path& git_directory);

// Replaces a file of git's under git's lock, for which it waits a moment. `change` gets the file's
// bytes, and gives nothing to leave them. The file keeps its time.
Result<> change_git_file(const Path& file,
                         const std::function<std::optional<std::string>(std::string_view)>& change);

}  // namespace postern::view
