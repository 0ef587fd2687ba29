#include "app/supervisor/session_policy.hpp"

#include <algorithm>

namespace postern {

Result<OwnPolicy> read_own_policy(PolicyText written, Config config) {
  config.policy = {};
  auto settings = parse_policy(written.text, written.source, config);
  if (!settings) return pass(settings);
  return OwnPolicy{std::move(written), std::move(*settings)};
}

PolicySettings bound_by_config(PolicySettings own, const Config& config) {
  std::erase_if(own.allow,
                [&](const Rule& rule) { return !check_grantable(rule, config.network); });
  std::erase_if(own.credentials,
                [&](const std::string& name) { return !config.credentials.contains(name); });
  std::ranges::copy(config.policy.ask, std::back_inserter(own.ask));
  std::ranges::copy(config.policy.deny, std::back_inserter(own.deny));
  bind_limits(own, config.policy);
  return own;
}

}  // namespace postern
