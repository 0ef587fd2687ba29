// The home directory that a project's sandboxes share, kept in the state directory.
#pragma once

#include "sandbox-glue/view/mounts.hpp"

namespace postern::view {

// A project is a working directory. Nothing is made.
Path private_home_path(const Path& state_directory, const Path& project);

// Deletes it, and says whether there was one. Fails while a sandbox uses it.
Result<bool> reset_private_home(const Path& state_directory, const Path& project);

// A private home that is in use for as long as this lives.
class PrivateHome {
 public:
  static Result<PrivateHome> open(const Path& state_directory, const Path& project);

  const Path& path() const { return path_; }
  // Makes the mount points and links that lie below `home`, where this appears. Bubblewrap would
  // follow a link that an earlier sandbox left in their place.
  Result<> make_mount_points(const Mounts& mounts, const Path& home) const;
  // Follows no link, and leaves whatever has that name already.
  Result<> write_unless_present(const Path& relative, std::string_view content) const;
  // Removes the empty files that placeholder files were mounted on, unless another sandbox is here.
  void remove_mount_points(const Mounts& mounts, const Path& home) const;

 private:
  PrivateHome(Path path, UniqueFd lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  Path path_;
  UniqueFd lock_;
};

}  // namespace postern::view
