// From a subdirectory, git can move its index to a commit whose other files it can't write. The
// host's `git commit -a` would then undo that commit's changes to them.
#pragma once

#include <optional>

#include "sandbox-glue/view/mounts.hpp"

namespace postern::view {

class LaggingFiles {
 public:
  // Before the sandbox starts.
  explicit LaggingFiles(Path checkout);

  // Once the host has the sandbox's index: names the files that are as they were, while it is not.
  std::optional<std::string> warning(const Mounts& mounts) const;

 private:
  Path checkout_;
  Path git_directory_;
  std::string first_index_;
};

}  // namespace postern::view
