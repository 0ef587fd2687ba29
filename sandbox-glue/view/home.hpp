// The home directory that a project's sandboxes share, kept in the state directory.
#pragma once

#include "sandbox-glue/view/mounts.hpp"

namespace postern::view {

// Nothing is made. `project` is a `Sharing::project`.
Path private_home_path(const Path& state_directory, const Path& project);

// While the descriptor lives, no sandbox uses the home. It is empty if one does now.
Result<UniqueFd> claim_home(const Path& home);
// For one that is claimed.
Result<> delete_home(const Path& home);

// A private home that is in use for as long as this lives.
class PrivateHome {
 public:
  static Result<PrivateHome> open(Path path);

  const Path& path() const { return path_; }
  // Makes the mount points and links that lie below `home`, where this appears. Bubblewrap would
  // follow a link that an earlier sandbox left in their place.
  Result<> make_mount_points(const Mounts& mounts, const Path& home) const;
  // Removes the empty files that were mounted on, unless another sandbox is here.
  void remove_mount_points(const Mounts& mounts, const Path& home) const;

 private:
  PrivateHome(Path path, UniqueFd lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  Path path_;
  UniqueFd lock_;
};

}  // namespace postern::view
