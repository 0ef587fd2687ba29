// The top-level `ceiling`, and each tenant's.
#pragma once

#include "app/config/config.hpp"

namespace postern {

void read_ceilings(ConfigReader& reader, const YamlNode& root, Config& config);

// All that bound a session of that tenant, whose name is empty for none. The tenant's come first,
// or else a refusal would tell it which hosts the operator's has for other tenants.
std::vector<Ceiling> ceilings_for(const Config& config, const std::string& tenant);

// Says which of these allow rules of a session its ceilings will cut.
std::vector<std::string> ceiling_warnings_for(const std::vector<Rule>& allow, const Config& config,
                                              const std::string& tenant);

// The broker calls a minting source's issuer, so a tenant could send anywhere by naming one. Fails
// unless that tenant's ceilings would let those calls through.
Result<> check_issuers(const SourceSettings& source, const Config& config,
                       const std::string& tenant);

}  // namespace postern
