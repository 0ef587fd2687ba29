#include "proxy/policy/credentials/database.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/policy.hpp"
#include "proxy/policy/sets/sharing.hpp"

namespace postern {
namespace {

bool is_meant_for(const SessionCredential& credential, const DatabaseLogins& logins) {
  return credential.scope.login == Login::postgres &&
         any_rule_names(credential.scope.hosts, logins.destination);
}

bool is_meant_for(const WorkspaceKey& key, const DatabaseLogins& logins) {
  return std::ranges::any_of(key.logins, [&logins](const DatabaseLogin& login) {
    return login.user == logins.user && allows_destination(login.server, logins.destination);
  });
}

Verdict<std::optional<SessionCredential>> credential_of_key(const WorkspaceKey& key,
                                                            const DatabaseLogins& logins) {
  if (is_meant_for(key, logins)) {
    const Rule host{{logins.destination.host, false, logins.destination.port}, Protocol::postgres};
    return SessionCredential{{.name = key.id,
                              .hosts = {host},
                              .login = Login::postgres,
                              .user = std::string(logins.user)},
                             key.placeholder};
  }
  if (key.logins.empty() && key.hosts.empty()) {
    return refuse(Reason::credential_unavailable,
                  "the password is the placeholder of {}, and no file of the user's own names its "
                  "server and user",
                  key.label);
  }
  return refuse(Reason::credential_misuse,
                "the password is the placeholder of {}, which is for another host, port or user",
                key.label);
}

// These two are only for rules whose protocol is not HTTP.
bool list_has_rule(const PolicySettings& policy, RuleList list, const auto& fits) {
  return std::ranges::any_of(
      rule_lists_with_protocols(policy, list),
      [&fits](const std::vector<Rule>* rules) { return std::ranges::any_of(*rules, fits); });
}

bool has_rule(const PolicySettings& policy, std::span<const CredentialScope> enabled,
              const auto& fits) {
  const auto has_it = [&fits](const std::vector<Rule>& rules) {
    return std::ranges::any_of(rules, fits);
  };
  return list_has_rule(policy, RuleList::allow, fits) ||
         list_has_rule(policy, RuleList::ask, fits) ||
         list_has_rule(policy, RuleList::deny, fits) ||
         std::ranges::any_of(enabled, has_it, &CredentialScope::hosts);
}

}  // namespace

bool logs_in_to(const WorkspaceKey& key, const Destination& destination) {
  return std::ranges::any_of(key.logins, [&destination](const DatabaseLogin& login) {
    return allows_destination(login.server, destination);
  });
}

bool names_postgres(const PolicySettings& policy, std::span<const CredentialScope> enabled) {
  return has_rule(policy, enabled,
                  [](const Rule& rule) { return rule.protocol == Protocol::postgres; });
}

bool could_tunnel_to_postgres(const PolicySettings& policy,
                              std::span<const CredentialScope> enabled) {
  constexpr auto other_ports = std::to_array<PortRange>({22, http_port, https_port});
  const auto could_be_one = [&](const Rule& tunnel) {
    const auto takes_its_place = [&tunnel](const Rule& rule) {
      return has_login(rule.protocol) && rule.host == tunnel.host;
    };
    return is_tunnel(tunnel.protocol) &&
           !is_among(other_ports, tunnel.host.port.value_or(https_port)) &&
           !has_rule(policy, enabled, takes_its_place);
  };
  return list_has_rule(policy, RuleList::allow, could_be_one) ||
         list_has_rule(policy, RuleList::ask, could_be_one);
}

std::vector<std::string> DatabaseLogins::expected() const {
  std::vector<std::string> placeholders;
  const auto add = [&placeholders](const std::string& placeholder) {
    if (!placeholder.empty() && placeholders.size() < limits::tried_placeholders) {
      add_once(placeholders, placeholder);
    }
  };
  for (const bool meant : {true, false}) {
    for (const auto& one : credentials) {
      if (one.scope.login == Login::postgres && is_meant_for(one, *this) == meant) {
        add(one.placeholder);
      }
    }
    for (const auto& key : keys) {
      if (!key.logins.empty() && is_meant_for(key, *this) == meant) add(key.placeholder);
    }
    if (placeholders.empty()) break;
  }
  return placeholders;
}

Verdict<std::optional<SessionCredential>> DatabaseLogins::check(const Secret& password) const {
  for (const auto& credential : credentials) {
    if (credential.placeholder.empty() || !password.equals(credential.placeholder)) continue;
    if (is_meant_for(credential, *this)) return credential;
    // What is left of one that was taken away no longer says what it was for.
    if (credential.standing != CredentialStanding::lent &&
        any_rule_names(credential.scope.hosts, destination)) {
      return refuse(Reason::credential_unavailable, "this session no longer has the credential {}",
                    credential.scope.name);
    }
    return refuse(Reason::credential_misuse,
                  "the password is the placeholder of {}, which is not for a database at {}",
                  credential.scope.name, destination.to_string());
  }
  const auto guards = [this](const SessionCredential& credential) {
    const CredentialScope& scope = credential.scope;
    return !scope.allow_foreign && scope.login != Login::client_certificate &&
           any_rule_names(scope.hosts, destination);
  };
  const bool is_reserved = std::ranges::any_of(credentials, guards);
  for (const auto& key : keys) {
    if (!password.equals(key.placeholder)) continue;
    auto credential = credential_of_key(key, *this);
    if (!credential || !is_reserved) return credential;
  }
  if (is_reserved) return std::unexpected(foreign());
  if (mentions_placeholder(password.reveal())) {
    return refuse(Reason::credential_unavailable,
                  "the password is a placeholder that this session does not have");
  }
  return std::nullopt;
}

Refusal DatabaseLogins::foreign() const {
  return {Reason::foreign_credential,
          fmt::format("the password is not the placeholder that this session has for {}",
                      destination.to_string())};
}

}  // namespace postern
