#include "app/sessions/terms.hpp"

#include <algorithm>

#include "app/config/ceilings.hpp"
#include "proxy/policy/sets/sharing.hpp"

namespace postern {

PolicySettings Terms::policy() const {
  PolicySettings policy =
      own_policy ? bound_by_config(own_policy->settings, config) : config.policy;
  std::erase_if(policy.credentials, [&](const std::string& name) {
    return !session.credentials.enabled.contains(name);
  });
  std::ranges::copy_if(session.added_allow, std::back_inserter(policy.allow),
                       [&](const Rule& rule) {
                         return session.opens_any_address || check_grantable(rule, config.network);
                       });
  std::ranges::copy(session.added_deny, std::back_inserter(policy.deny));
  policy.ceilings = ceilings_for(config, session.tenant);
  return policy;
}

PolicySettings Terms::listed_policy() const {
  PolicySettings listed = policy();
  for (const SharedRules& shared : listed.shared) {
    auto& rules = own_rules(listed, shared->list());
    const auto before = own_policy ? own_rules(own_policy->settings, shared->list()).size() : 0;
    rules.insert(rules.begin() + static_cast<std::ptrdiff_t>(before), shared->rules().begin(),
                 shared->rules().end());
  }
  std::erase_if(listed.shared, [](const SharedRules& shared) { return !shared->deny_list(); });
  return listed;
}

const CredentialConfig* Terms::credential(const std::string& name) const {
  const CredentialConfig* found = nullptr;
  if (of_tenant.contains(name)) {
    found = &of_tenant.at(name);
    if (!check_issuers(found->source, config, session.tenant)) return nullptr;
  } else if (!session.credentials.marks_of(name).of_tenant && config.credentials.contains(name) &&
             is_shared_with(config, name, session.tenant)) {
    found = &config.credentials.at(name);
  }
  // Its source may have become narrower than the session asks for.
  const auto narrowing = narrowing_in(own_policy, name);
  if (found != nullptr && narrowing && !narrowed(found->source, *narrowing)) return nullptr;
  return found;
}

std::vector<std::string> Terms::wanted_credentials() const {
  auto names = settings().credentials;
  std::erase_if(names, [&](const std::string& name) { return credential(name) == nullptr; });
  return names;
}

void Terms::narrow(PolicySettings& given, HeldCredentials& held) const {
  const PolicySettings next = policy();
  narrow_rules(given, next);
  if (given.unlisted == Unlisted::learn || next.unlisted == Unlisted::deny) {
    given.unlisted = next.unlisted;
  }
  const auto wanted = wanted_credentials();
  for (const auto& [name, scope] : held.enabled) {
    const bool stays = std::ranges::count(wanted, name) > 0 &&
                       narrowing_in(own_policy, name) == narrowing_in(session.own_policy, name) &&
                       std::ranges::includes(texts_of_rules(credential(name)->scope.hosts),
                                             texts_of_rules(scope.hosts));
    if (!stays) held.history.marks[name].revoked = true;
  }
}

Config Provisions::config_for(const std::string& tenant) const {
  Config own = config;
  std::erase_if(own.credentials,
                [&](const auto& entry) { return !is_shared_with(config, entry.first, tenant); });
  for (const auto& [name, credential] : tenants.of(tenant)) {
    own.credentials.insert_or_assign(name, credential);
  }
  return own;
}

}  // namespace postern
