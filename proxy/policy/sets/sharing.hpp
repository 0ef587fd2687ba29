// A policy's rules are those of its own lists and those of its shared sets.
#pragma once

#include <set>

#include <boost/describe/class.hpp>

#include "proxy/policy/settings.hpp"

namespace postern {

// Rules with one text are the same rule, wherever they were written.
std::set<std::string> texts_of_rules(const std::vector<Rule>& rules);

// Moves the three lists into shared sets.
void share_rules(PolicySettings& policy);

// Every set that it names. The proxy needs each of them before it can take this policy.
std::vector<SharedRules*> sets_named_by(PolicySettings& policy);
std::vector<SharedRules> sets_of(const PolicySettings& policy);

// Its own list of that kind, which is not `credential`.
std::vector<Rule>& own_rules(PolicySettings& policy, RuleList list);
const std::vector<Rule>& own_rules(const PolicySettings& policy, RuleList list);

// The shared lists of that kind, and then its own. A deny list has no rules.
std::vector<const std::vector<Rule>*> rule_lists(const PolicySettings& policy, RuleList list);
// The same for whoever needs only the rules whose protocol is not HTTP. Others may be among them.
std::vector<const std::vector<Rule>*> rule_lists_with_protocols(const PolicySettings& policy,
                                                                RuleList list);
// Each host of a deny list counts as one.
std::size_t count_rules(const PolicySettings& policy, RuleList list);

// What is shown of a deny list.
struct DenyListSummary {
  std::string name;
  std::string source;
  std::uint64_t hosts;
};
BOOST_DESCRIBE_STRUCT(DenyListSummary, (), (name, source, hosts))

std::vector<DenyListSummary> deny_lists_of(const PolicySettings& policy);

// Adds the ask and deny rules of `binding`, its deny lists and its ceilings.
void add_restrictions(PolicySettings& own, const PolicySettings& binding);

// Leaves `given` the allow rules that `next` has too, and adds the ask and deny rules that it
// lacks.
void narrow_rules(PolicySettings& given, const PolicySettings& next);

}  // namespace postern
