#include "app/config/agents/ssh_remotes.hpp"

#include <algorithm>

namespace postern {
namespace {

bool reaches_ssh_of(const std::string& host, const Config& config) {
  const auto is_for_ssh = [&host](const Rule& rule) {
    HostPattern pattern = rule.host;
    pattern.port.reset();
    return (rule.protocol == Protocol::ssh || rule.protocol == Protocol::tcp) &&
           (pattern.to_string() == host || pattern.to_string() == "ssh." + host);
  };
  const auto logs_in = [&is_for_ssh](const CredentialScope& scope) {
    return std::ranges::any_of(scope.hosts, is_for_ssh);
  };
  const auto is_tunnel_for_ssh = [&is_for_ssh](const Rule& rule) {
    return rule.protocol == Protocol::tcp && is_for_ssh(rule);
  };
  return std::ranges::any_of(enabled_scopes(config, config.policy), logs_in) ||
         std::ranges::any_of(config.policy.allow, is_tunnel_for_ssh);
}

}  // namespace

void send_ssh_remotes_through_https(const std::string& host, Config& config) {
  auto& variables = config.sandbox.preset_env;
  const std::string key = fmt::format("url.https://{}/.insteadOf", host);
  const auto sets_key = [&key](const std::string& entry) { return entry.ends_with(key); };
  if (reaches_ssh_of(host, config) || std::ranges::any_of(variables, sets_key)) return;
  auto count = std::ranges::count_if(
      variables, [](const std::string& entry) { return entry.starts_with("GIT_CONFIG_KEY_"); });
  for (const char* spelling : {"git@{}:", "git@{}:/", "ssh://git@{}/", "ssh://git@{}:22/",
                               "git+ssh://git@{}/", "ssh://git@ssh.{}:443/"}) {
    variables.push_back(fmt::format("GIT_CONFIG_KEY_{}={}", count, key));
    variables.push_back(
        fmt::format("GIT_CONFIG_VALUE_{}={}", count++, fmt::format(fmt::runtime(spelling), host)));
  }
  variables.push_back(fmt::format("GIT_CONFIG_COUNT={}", count));
}

}  // namespace postern
