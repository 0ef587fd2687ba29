#include "proxy/policy/credentials/guards.hpp"

#include <algorithm>

#include "proxy/policy/policy.hpp"

namespace postern {

std::vector<CredentialScope> guards_beside(std::vector<CredentialScope> guards,
                                           std::span<const SessionCredential> credentials) {
  const auto is_named = [credentials](const Destination& destination) {
    return std::ranges::any_of(credentials, [&destination](const SessionCredential& credential) {
      return any_rule_names(credential.scope.hosts, destination);
    });
  };
  for (CredentialScope& guard : guards) {
    std::vector<Rule> left;
    for (Rule rule : guard.hosts) {
      auto ports =
          rule.host.port ? std::vector{*rule.host.port} : std::vector{http_port, https_port};
      const auto named = std::erase_if(
          ports, [&](std::uint16_t port) { return is_named({rule.host.host, port}); });
      if (ports.empty()) continue;
      if (named > 0) rule.host.port = ports.front();
      left.push_back(std::move(rule));
    }
    guard.hosts = std::move(left);
  }
  std::erase_if(guards, [](const CredentialScope& guard) { return guard.hosts.empty(); });
  return guards;
}

}  // namespace postern
