// The host's directories that the user gives to the sandbox.
#pragma once

#include "sandbox-glue/view/mounts.hpp"
#include "sandbox-glue/view/request.hpp"

namespace postern::view {

struct Grants {
  Path working_directory;
  std::vector<Path> writable;  // the working directory first, and then those of `--write`
  std::vector<Path> readable;
  // The repository of a linked worktree or a submodule, if it lies outside all of these.
  std::optional<Path> repository;
  std::vector<std::string> warnings;

  std::vector<Path> all() const {
    auto paths = writable;
    paths.insert(paths.end(), readable.begin(), readable.end());
    return paths;
  }
};

// The user's home, with links resolved. The private home appears in its place.
Resolved find_home(const Environment& host);

Result<Grants> mount_grants(Mounts& mounts, const ViewRequest& request, const Path& home);

}  // namespace postern::view
