// The `setup` key of an agent's preset.
#pragma once

#include "app/config/presets.hpp"

namespace postern {

// The preset's API must have been located.
view::AgentSetup read_agent_setup(ConfigReader& reader, const YamlNode& node, const Preset& preset);

// A credential's sources. Where the set-up's variable moves a login file, that place comes first.
std::vector<YamlNode> sources_of(const YamlNode& credential, const Preset& preset);

}  // namespace postern
