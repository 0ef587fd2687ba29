// Rules that bound whatever a session is allowed, and that allow nothing themselves.
#pragma once

#include "proxy/core/reason.hpp"
#include "proxy/policy/sets/rule_set.hpp"

namespace postern {

enum class CeilingOwner { config, tenant };

// It lets through what a policy of these rules with `unlisted: deny` would.
struct Ceiling {
  CeilingOwner owner = CeilingOwner::config;
  std::vector<SharedRules> sets;

  static Ceiling of(CeilingOwner owner, std::vector<Rule> allow, std::vector<Rule> deny) {
    Ceiling made{owner};
    if (!deny.empty()) made.sets.push_back(SharedRules::of({RuleList::deny, std::move(deny)}));
    if (!allow.empty()) made.sets.push_back(SharedRules::of({RuleList::allow, std::move(allow)}));
    return made;
  }
  bool operator==(const Ceiling&) const = default;
};

constexpr std::string_view name_of(CeilingOwner owner) {
  return owner == CeilingOwner::tenant ? "the tenant's ceiling" : "the operator's ceiling";
}

constexpr Reason reason_of(CeilingOwner owner) {
  return owner == CeilingOwner::tenant ? Reason::above_tenant_ceiling : Reason::above_ceiling;
}

constexpr bool is_above_a_ceiling(Reason reason) {
  return reason == Reason::above_ceiling || reason == Reason::above_tenant_ceiling;
}

// It suggests no rule, since none that a session can get would help.
inline Refusal refusal_by(CeilingOwner owner, std::string_view cause, std::string rule = {}) {
  return {reason_of(owner), fmt::format("{} refuses it: {}", name_of(owner), cause),
          std::move(rule)};
}

}  // namespace postern
