// Gives a sandbox the agent as the user has it.
#pragma once

#include "sandbox-glue/agent/sources.hpp"
#include "sandbox-glue/view/mounts.hpp"

namespace postern::view {

class ProjectSecrets;

struct BroughtSetup {
  Environment variables;
  std::string summary;  // one line, or empty if the user has no set-up
  std::vector<std::string> warnings;
};

// Call it once `mounts` has all of the host's directories. The set-up's documents are loaded.
Result<BroughtSetup> bring_setup(const AgentSetup& setup, const SetupSurroundings& around,
                                 const Path& private_home, Mounts& mounts, ProjectSecrets& secrets);

}  // namespace postern::view
