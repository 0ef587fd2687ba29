#include "proxy/policy/sets/sharing.hpp"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "proxy/core/lists.hpp"

namespace postern {
namespace {

// The one place that knows where a policy names sets.
template <class Named>
std::vector<Named*> sets_in(auto& policy) {
  std::vector<Named*> named;
  named.reserve(policy.shared.size());
  for (Named& shared : policy.shared) named.push_back(&shared);
  for (auto& ceiling : policy.ceilings) {
    for (Named& shared : ceiling.sets) named.push_back(&shared);
  }
  return named;
}

auto& own_list_in(auto& policy, RuleList list) {
  if (list == RuleList::allow) return policy.allow;
  return list == RuleList::ask ? policy.ask : policy.deny;
}

std::vector<const std::vector<Rule>*> lists_of_kind(const PolicySettings& policy, RuleList list,
                                                    const auto& part_of) {
  std::vector<const std::vector<Rule>*> lists;
  for (const SharedRules& shared : policy.shared) {
    if (shared->list() == list) lists.push_back(&std::invoke(part_of, shared.set));
  }
  lists.push_back(&own_rules(policy, list));
  return lists;
}

void add_missing_rules(std::vector<Rule>& rules, const std::vector<Rule>& more) {
  const auto present = texts_of_rules(rules);
  std::ranges::copy_if(more, std::back_inserter(rules),
                       [&present](const Rule& rule) { return !present.contains(describe(rule)); });
}

}  // namespace

std::set<std::string> texts_of_rules(const std::vector<Rule>& rules) {
  std::set<std::string> texts;
  for (const Rule& rule : rules) texts.insert(describe(rule));
  return texts;
}

void share_rules(PolicySettings& policy) {
  for (const auto list : {RuleList::deny, RuleList::ask, RuleList::allow}) {
    auto rules = std::exchange(own_rules(policy, list), {});
    if (!rules.empty()) policy.shared.push_back(SharedRules::of({list, std::move(rules)}));
  }
}

std::vector<SharedRules*> sets_named_by(PolicySettings& policy) {
  return sets_in<SharedRules>(policy);
}

std::vector<SharedRules> sets_of(const PolicySettings& policy) {
  const auto named = sets_in<const SharedRules>(policy);
  std::vector<SharedRules> sets;
  sets.reserve(named.size());
  for (const SharedRules* shared : named) sets.push_back(*shared);
  return sets;
}

std::vector<Rule>& own_rules(PolicySettings& policy, RuleList list) {
  return own_list_in(policy, list);
}

const std::vector<Rule>& own_rules(const PolicySettings& policy, RuleList list) {
  return own_list_in(policy, list);
}

std::vector<const std::vector<Rule>*> rule_lists(const PolicySettings& policy, RuleList list) {
  return lists_of_kind(policy, list, &RuleSet::rules);
}

std::vector<const std::vector<Rule>*> rule_lists_with_protocols(const PolicySettings& policy,
                                                                RuleList list) {
  return lists_of_kind(policy, list, &RuleSet::rules_with_protocol);
}

std::size_t count_rules(const PolicySettings& policy, RuleList list) {
  std::size_t count = own_rules(policy, list).size();
  for (const SharedRules& shared : policy.shared) {
    if (shared->list() == list) count += shared->size();
  }
  return count;
}

std::vector<DenyListSummary> deny_lists_of(const PolicySettings& policy) {
  std::vector<DenyListSummary> lists;
  for (const SharedRules& shared : policy.shared) {
    if (const auto& list = shared->deny_list()) {
      lists.push_back({list->name, list->source, shared->size()});
    }
  }
  return lists;
}

void add_restrictions(PolicySettings& own, const PolicySettings& binding) {
  std::ranges::copy(binding.ask, std::back_inserter(own.ask));
  std::ranges::copy(binding.deny, std::back_inserter(own.deny));
  std::ranges::copy_if(binding.shared, std::back_inserter(own.shared),
                       [](const SharedRules& shared) { return shared->list() != RuleList::allow; });
  for (const Ceiling& ceiling : binding.ceilings) add_once(own.ceilings, ceiling);
}

void narrow_rules(PolicySettings& given, const PolicySettings& next) {
  const auto is_allowing = [](const SharedRules& shared) {
    return shared->list() == RuleList::allow;
  };
  const auto shares_allow = [&](const PolicySettings& policy, const Rule& rule) {
    return std::ranges::any_of(policy.shared, [&](const SharedRules& shared) {
      return is_allowing(shared) && shared->has(rule);
    });
  };
  const auto still_own = texts_of_rules(next.allow);
  std::erase_if(given.allow, [&](const Rule& rule) {
    return !still_own.contains(describe(rule)) && !shares_allow(next, rule);
  });
  std::ranges::copy_if(next.allow, std::back_inserter(given.allow),
                       [&](const Rule& rule) { return shares_allow(given, rule); });
  add_missing_rules(given.ask, next.ask);
  add_missing_rules(given.deny, next.deny);

  std::vector<SharedRules> kept;
  for (const SharedRules& before : given.shared) {
    if (!is_allowing(before) || is_among(next.shared, before)) {
      add_once(kept, before);
      continue;
    }
    for (const SharedRules& after : next.shared) {
      if (is_allowing(after)) add_once(kept, before->in_common_with(after));
    }
  }
  for (const SharedRules& after : next.shared) {
    if (!is_allowing(after)) add_once(kept, after);
  }
  given.shared = std::move(kept);
  for (const Ceiling& ceiling : next.ceilings) add_once(given.ceilings, ceiling);
}

}  // namespace postern
