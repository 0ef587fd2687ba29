// pnpm keeps its store beside its programs, and refuses a `node_modules` that another store filled.
// Left alone, it would put one into the project, since no hard link leads there from the home.
#pragma once

#include "sandbox-glue/environment.hpp"
#include "sandbox-glue/view/mounts.hpp"

namespace postern::view {

// The store that a line of pnpm's YAML, JSON or INI names.
std::optional<std::string> pnpm_store_in(std::string_view text);

// Where `pnpm setup` installs. It need not exist.
Path pnpm_home_of(const Environment& host, const Path& home);

// What its global programs need. pnpm writes beside these, so the directory is not shown whole.
std::vector<Path> pnpm_program_places(const Path& pnpm_home);

// Gives the sandbox a store of its own, under the path that the user's has. `projects` are the
// working directory and those above it in the checkout.
Environment mount_pnpm_store(Mounts& mounts, const Environment& host, const Path& home,
                             const std::vector<Path>& projects);

}  // namespace postern::view
