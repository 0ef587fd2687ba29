// What a project's sandboxes wrote and the host has not been given.
#pragma once

#include "sandbox-glue/view/directory.hpp"

namespace postern::view {

// Two trees in the state directory, each with the host's absolute paths below it. `base` has what
// the sandbox was shown, and `inside` what it made of that, so a held change is whatever differs
// between them. Both have placeholders for secrets. A sandbox writes parts of `inside` directly,
// even while it is read, and runs of one project share it. A third, which no sandbox sees, has the
// `originals` of what Postern has taken from the host or replaced there.
class HeldStore {
 public:
  enum class Tree : unsigned { base, inside, originals };

  // `project` is a `Sharing::changes`. Nothing is made.
  HeldStore(const Path& state_directory, const Path& project);

  const Path& directory() const { return directory_; }
  Path path_of(Tree tree, const Path& place) const;
  // The directory that holds the copy of `place`, which is made if need be.
  Result<Directory> parent_of(Tree tree, const Path& place) const;
  // Notes that the sandbox has `inside` where the host has `base`. Either may be missing.
  Result<> hold(const Path& place, const Entry& base, const Entry& inside) const;
  // Copies the host's file or link, and gives where. The last few versions stay beside it.
  Result<Path> keep_original(const Directory& parent, const Path& place) const;

 private:
  Path directory_;
};

}  // namespace postern::view
