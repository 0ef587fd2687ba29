// The kernel refuses to rename or remove a mount point only in a namespace that has the mount, and
// a sandbox can make a namespace that lacks it. So copies of the mounts are put beneath the
// sandbox's root. Each namespace that it makes inherits them, and no path leads there to unmount
// them.
#pragma once

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

// Paths of the host, sorted.
struct Anchors {
  std::vector<Path> writable;      // each with the mounts that the stage has there, or gets later
  std::vector<Path> mount_points;  // within those, where bubblewrap is going to mount
};

struct AnchoredNamespace {
  UniqueFd mount_namespace;
  // A directory beneath the root. What is mounted in it reaches every namespace of the sandbox.
  UniqueFd late_anchors;
};

// For `Stage::Work`. Moves to a new mount namespace, which follows the stage's, and gives that.
// `spare` is any directory.
Result<AnchoredNamespace> make_anchored_namespace(const Anchors& anchors, const Path& spare);

}  // namespace postern::view
