// The host's directories that the user gives to the sandbox.
#pragma once

#include "sandbox-glue/view/mounts.hpp"
#include "sandbox-glue/view/request.hpp"

namespace postern::view {

struct Grants {
  Path working_directory;
  Path checkout;               // the same, or the top of its worktree, which is among the others
  std::vector<Path> writable;  // the working directory first, and then those of `--write`
  std::vector<Path> readable;
  // The checkout's git directory, if it is writable for git's sake alone.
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
