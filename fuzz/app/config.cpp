// The input is a config file, and also a session's policy.
#include "app/config/config.hpp"

#include <algorithm>

#include "proxy/policy/policy.hpp"
#include "target.hpp"

namespace postern {

void fuzz(std::string_view input) {
  std::vector<std::string> files{"/absent/config.yaml"};
  const auto read = [&](const std::filesystem::path& path) -> Result<std::string> {
    files.push_back(path);
    return std::string(input);
  };
  const auto config = parse_config(input, "/absent/config.yaml", {}, read);
  if (!config) {
    const auto is_named = [&config](const std::string& file) {
      return config.error().message.starts_with(file + ":");
    };
    ensure(std::ranges::any_of(files, is_named), "an error names its file");
  } else {
    const Policy policy(config->policy, enabled_scopes(*config, config->policy));
    for (const Rule& deny : config->policy.deny) {
      if (deny.host.wildcard || is_request_rule(deny)) continue;
      const Attempt attempt{{deny.host.host, deny.host.port.value_or(https_port).last}, "GET", "/"};
      ensure(std::holds_alternative<Refusal>(policy.decide(attempt, {})), "a deny always holds");
    }
  }
  if (const auto policy = parse_policy(input, "policy", {})) {
    for (const Rule& rule : policy->allow) {
      ensure(rule.addresses.empty(), "a session opens nothing that is not grantable");
    }
  }
}

}  // namespace postern
