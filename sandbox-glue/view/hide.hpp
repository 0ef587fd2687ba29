#pragma once

#include <set>

#include "sandbox-glue/view/mounts.hpp"

namespace postern::view {

// What the globs of `--hide` match. One with no slash matches that name at any depth of `roots`;
// any other is a path. Unlike the other searches this one has no bound: it must miss nothing.
Result<std::set<Path>> find_hidden(const std::vector<std::string>& globs,
                                   const std::vector<Path>& roots, const Path& working_directory,
                                   const Path& home);

}  // namespace postern::view
