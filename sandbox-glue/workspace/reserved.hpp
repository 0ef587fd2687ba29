#pragma once

#include "sandbox-glue/view/mounts.hpp"
#include "sandbox-glue/view/request.hpp"
#include "sandbox-glue/workspace/tripwire.hpp"

namespace postern::view {

// Puts Postern's own files out of reach, wherever they lie: the state, the audit log and secret
// files are masked, and the config and trusted files are read-only. Fails where that can't hold.
// `granted` is what the user asked to have in view.
Result<> reserve_own_files(Mounts& mounts, Tripwire& tripwire, const ViewRequest& request,
                           const std::vector<Path>& granted);

// A setting at the top of a `writable` directory that is too large to copy becomes read-only.
void reserve_huge_settings(Mounts& mounts, Tripwire& tripwire, const std::vector<Path>& writable);

// This very program, which the next run starts.
std::optional<Path> own_binary();

}  // namespace postern::view
