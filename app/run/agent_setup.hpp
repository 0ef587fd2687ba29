// What the user's set-up of an agent means for a run's config.
#pragma once

#include "app/config/config.hpp"
#include "sandbox-glue/agent/sources.hpp"

namespace postern {

view::SetupSurroundings surroundings_of(const Config& config,
                                        const std::filesystem::path& state_directory);

// What becomes of a variable that the documents set and a preset reads. To adopt it is to put it
// into this process's environment, which is safe only while there is one thread.
enum class Adoption { adopt, ignore };

// Calls `load`, reads the set-ups' documents into the result, and adds the rules for their MCP
// servers and the port of a gateway on the loopback. After an adoption it loads again.
Result<Config> load_with_agent_setup(const std::function<Result<Config>()>& load,
                                     const std::filesystem::path& state_directory,
                                     Adoption adoption);

}  // namespace postern
