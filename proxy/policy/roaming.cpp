#include "proxy/policy/roaming.hpp"

#include <algorithm>

#include "proxy/policy/matching.hpp"
#include "proxy/policy/warnings.hpp"

namespace postern {

std::optional<Refusal> bar_to_roaming(const RuleIndex& rules, const Attempt& attempt) {
  const HostPattern below{attempt.destination.host, true, attempt.destination.port};
  if (spans_public_suffix(below)) {
    return Refusal{Reason::not_allowed,
                   "the tool could reach any name below it, which anyone can get"};
  }
  const auto holds_part_back = [&](const IndexedRule* entry) {
    if (entry->deny_list != nullptr) return true;
    const Rule& rule = *entry->rule;
    if (attempt.method != any_method && !catches_method(rule, attempt)) return false;
    const Rule host{{rule.host.host, rule.host.wildcard, below.port}};
    if (allows_destination(host, attempt.destination)) {
      return !rule.paths.empty() || rule.actions ||
             (attempt.method == any_method && !rule.methods.empty());
    }
    return rule.host.host == below.host ||
           allows_destination({below}, {rule.host.host, attempt.destination.port});
  };
  for (const auto list : {RuleList::deny, RuleList::ask}) {
    auto near = rules.find(below.host);
    std::erase_if(near, [list](const IndexedRule* entry) { return entry->list != list; });
    std::ranges::copy(rules.find_under(below.host, list), std::back_inserter(near));
    const auto entry = std::ranges::find_if(near, holds_part_back);
    if (entry == near.end()) continue;
    return Refusal{
        Reason::not_allowed,
        "the tool could reach any path there and any name below it, and an ask or a deny "
        "rule covers some of those",
        (*entry)->text};
  }
  return std::nullopt;
}

}  // namespace postern
