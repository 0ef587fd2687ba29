// An overlay remembers that a name was missing, even after the host has made it. These are for
// `Stage::Work`.
#pragma once

#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

bool is_absent(const Path& place);
// Makes the overlay that `place` lies in, if any, look each unused name up again.
void refresh_overlay_at(const Path& place);

}  // namespace postern::view
