// Asks a repository's objects without running git, which would obey a sandbox's config.
#pragma once

#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

// Whether that directory of objects has a file with this content, loose or in a pack.
bool has_blob(const Path& objects, std::string_view content);

}  // namespace postern::view
