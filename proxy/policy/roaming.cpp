#include "proxy/policy/roaming.hpp"

#include <algorithm>

#include "proxy/policy/matching.hpp"
#include "proxy/policy/warnings.hpp"

namespace postern {

std::optional<Refusal> bar_to_roaming(const PolicySettings& settings, const Attempt& attempt) {
  const HostPattern below{attempt.destination.host, true, attempt.destination.port};
  if (spans_public_suffix(below)) {
    return Refusal{Reason::not_allowed,
                   "the tool could reach any name below it, which anyone can get"};
  }
  const auto holds_part_back = [&](const Rule& rule) {
    if (attempt.method != any_method && !catches_method(rule, attempt)) return false;
    const Rule host{{rule.host.host, rule.host.wildcard, below.port}};
    if (allows_destination(host, attempt.destination)) {
      return !rule.paths.empty() || rule.actions ||
             (attempt.method == any_method && !rule.methods.empty());
    }
    return rule.host.host == below.host ||
           allows_destination({below}, {rule.host.host, attempt.destination.port});
  };
  for (const auto* list : {&settings.deny, &settings.ask}) {
    const auto rule = std::ranges::find_if(*list, holds_part_back);
    if (rule == list->end()) continue;
    return Refusal{
        Reason::not_allowed,
        "the tool could reach any path there and any name below it, and an ask or a deny "
        "rule covers some of those",
        describe(*rule)};
  }
  return std::nullopt;
}

}  // namespace postern
