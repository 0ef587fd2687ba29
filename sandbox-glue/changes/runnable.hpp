#pragma once

#include "sandbox-glue/changes/list.hpp"

namespace postern::view {

// Whether git, an editor, a shell or a build would run the file, or what it says, without being
// told its name. This guides the reader and guards nothing.
bool runs_on_host(const Change& change, const Path& project);

}  // namespace postern::view
