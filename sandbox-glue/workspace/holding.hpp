// Moves what has been written on the host into the store, where no mount could keep it away.
#pragma once

#include <functional>

#include "sandbox-glue/workspace/covering.hpp"

namespace postern::view {

// Says of a file or a link what the host had there. Nothing if it may stay as it is.
using WhatWasThere =
    std::function<std::optional<Entry>(const Directory& parent, const Path& place)>;

// Goes through a whole directory. A file leaves the host only once the store has it. Gives whether
// it moved anything.
Result<bool> hold_back(const HeldStore& held, const Covering& covering, const Directory& parent,
                       const Path& place, const WhatWasThere& what_was_there);

// As `copy_tree`, with placeholders: whatever is on the host may be the user's.
Result<> copy_covered(const Covering& covering, const Directory& from, const Directory& to,
                      const Path& place);

// So that a new one does not replace a change that is held already.
Result<> keep_earlier_change(const HeldStore& held, const Directory& parent, const Path& place);

}  // namespace postern::view
