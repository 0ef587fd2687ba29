// What a session gets, worked out from the config, its tenant's credentials and its own policy.
// Nothing here changes a session or talks to another process.
#pragma once

#include "app/state/supervised_session.hpp"
#include "app/state/tenant_credentials.hpp"

namespace postern {

// The config and the policy may be ones that the session is about to get.
struct Terms {
  const SupervisedSession& session;
  const Config& config;
  const TenantCredentials::Named& of_tenant;
  const std::optional<OwnPolicy>& own_policy;

  const PolicySettings& settings() const {
    return own_policy ? own_policy->settings : config.policy;
  }
  // Bound by the config, and with the rules that were added to the session. The config's own
  // rules are in `shared`.
  PolicySettings policy() const;
  // The same for showing, with a copy of each rule in `allow`, `ask` or `deny`.
  PolicySettings listed_policy() const;
  // Null if the session may not have it.
  const CredentialConfig* credential(const std::string& name) const;
  // Those that the policy names and the session may have.
  std::vector<std::string> wanted_credentials() const;
  // Leaves only what these terms would give too.
  void narrow(PolicySettings& given, HeldCredentials& held) const;
};

// What there is to give. A reload replaces the config in place, so references to it stay current.
// Its policy's rules are all in `shared`, so a copy of it has none.
struct Provisions {
  Config config;
  TenantCredentials tenants;

  // With only the credentials that this tenant's sessions may name.
  Config config_for(const std::string& tenant) const;

  Terms terms_of(const SupervisedSession& session) const { return terms_of(session, config); }
  Terms terms_of(const SupervisedSession& session, const Config& next) const {
    return {session, next, tenants.of(session.tenant), session.own_policy};
  }
  Terms terms_of(const SupervisedSession& session, const std::optional<OwnPolicy>& next) const {
    return {session, config, tenants.of(session.tenant), next};
  }
};

}  // namespace postern
