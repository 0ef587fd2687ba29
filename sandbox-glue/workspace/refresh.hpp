// Brings the sandbox's copy of a file or a directory into step with the host's.
#pragma once

#include "sandbox-glue/workspace/covering.hpp"

namespace postern::view {

struct Refresh {
  const HeldStore& held;
  Covering& covering;
  // Something else is mounted on these, so their copies stay empty.
  const std::set<Path>& left_out;
  Author author = Author::user;

  // What the host has changed replaces what the sandbox has not. `name` tells the kind of file.
  Result<> run(const Directory& parent, const Path& place, const Path& name);

  std::vector<Path> conflicts;  // where both have changed it, and the sandbox's stays
  bool has_secrets = false;
};

// Keeps its inode, since a run may have it mounted.
Result<> rewrite_in_place(const Directory& directory, const std::string& name,
                          std::string_view content);

}  // namespace postern::view
