// The home directory that a project's sandboxes share, kept in the state directory.
#pragma once

#include <filesystem>

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

namespace view {
class Mounts;
}

// A project is a working directory. Nothing is made.
std::filesystem::path private_home_path(const std::filesystem::path& state_directory,
                                        const std::filesystem::path& project);

// Deletes it, and says whether there was one. Fails while a sandbox uses it.
Result<bool> reset_private_home(const std::filesystem::path& state_directory,
                                const std::filesystem::path& project);

// A private home that is in use for as long as this lives.
class PrivateHome {
 public:
  static Result<PrivateHome> open(const std::filesystem::path& state_directory,
                                  const std::filesystem::path& project);

  const std::filesystem::path& path() const { return path_; }
  // Makes the mount points and links that lie below `home`, where this appears. Bubblewrap would
  // follow a link that an earlier sandbox left in their place.
  Result<> make_mount_points(const view::Mounts& mounts, const std::filesystem::path& home) const;
  // Follows no link, and leaves whatever has that name already.
  Result<> write_unless_present(const std::filesystem::path& relative,
                                std::string_view content) const;
  // Removes the empty files that placeholder files were mounted on, unless another sandbox is here.
  void remove_mount_points(const view::Mounts& mounts, const std::filesystem::path& home) const;

 private:
  PrivateHome(std::filesystem::path path, UniqueFd lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  std::filesystem::path path_;
  UniqueFd lock_;
};

}  // namespace postern
