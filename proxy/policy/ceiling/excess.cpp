#include "proxy/policy/ceiling/excess.hpp"

#include <algorithm>
#include <set>

#include "proxy/policy/sets/sharing.hpp"
#include "proxy/policy/warnings.hpp"

namespace postern {
namespace {

constexpr std::size_t max_ceiling_warnings = 20;
// Bounds the work when one host has thousands of rules.
constexpr std::size_t max_ceiling_comparisons = 200'000;

enum class Excess { none, part, all };

bool has_room_for(const Rule& bound, const Rule& rule) {
  const bool has_protocol = bound.protocol == rule.protocol || bound.protocol == Protocol::tcp ||
                            (bound.protocol == Protocol::tls && rule.protocol == Protocol::http);
  const auto is_opened = [&bound](const Cidr& range) {
    return std::ranges::any_of(bound.addresses,
                               [&](const Cidr& own) { return own.contains(range); });
  };
  return has_protocol && includes_requests(bound, rule) &&
         std::ranges::all_of(rule.addresses, is_opened);
}

// `bounds` are a ceiling's rules that cover the rule's host.
Excess excess_of(const Rule& rule, const std::vector<const IndexedRule*>& bounds) {
  bool all_fit = true;
  bool any_passes = false;
  for (const PortRange ports : rule.host.allowed_ports()) {
    bool fits = false;
    bool passes = false;
    bool denied = false;
    for (const auto* bound : bounds) {
      const auto shared = bound->ports_among(ports);
      if (!shared) continue;
      if (bound->list == RuleList::deny) {
        denied = denied || (shared == ports && includes_requests(*bound->rule, rule));
        continue;
      }
      passes = true;
      fits = fits || (shared == ports && has_room_for(*bound->rule, rule));
    }
    all_fit = all_fit && fits && !denied;
    // A ceiling may list single names below a wildcard.
    any_passes = any_passes || ((passes || rule.host.wildcard) && !denied);
  }
  if (all_fit) return Excess::none;
  return any_passes ? Excess::part : Excess::all;
}

}  // namespace

std::vector<CeilingWarning> ceiling_warnings(const PolicySettings& policy) {
  const auto& ceilings = policy.ceilings;
  std::vector<CeilingWarning> warnings;
  if (ceilings.empty()) return warnings;
  std::vector<RuleIndex> indexes(ceilings.size());
  for (std::size_t at = 0; at < ceilings.size(); ++at) {
    for (const SharedRules& shared : ceilings[at].sets) indexes[at].include(*shared.set);
  }
  std::set<std::string> presets;
  std::size_t compared = 0;
  for (const auto* list : rule_lists(policy, RuleList::allow)) {
    for (const Rule& rule : *list) {
      if (warnings.size() >= max_ceiling_warnings || compared > max_ceiling_comparisons) {
        warnings.push_back({rule.source, "further rules were not compared with the ceiling"});
        return warnings;
      }
      auto worst = Excess::none;
      auto owner = CeilingOwner::config;
      for (std::size_t at = 0; at < ceilings.size(); ++at) {
        const auto bounds = indexes[at].find(rule.host.host, rule.host.wildcard);
        compared += bounds.size();
        if (const auto excess = excess_of(rule, bounds); excess > worst) {
          worst = excess;
          owner = ceilings[at].owner;
        }
      }
      if (worst == Excess::none) continue;
      // A preset's rules are not the user's to mend, so its first stands for the others.
      if (rule.source.starts_with(preset_source_prefix) &&
          !presets.insert(rule.source.substr(0, rule.source.find(':'))).second) {
        continue;
      }
      const bool whole = worst == Excess::all;
      warnings.push_back(
          {rule.source, fmt::format("{} {} {}, which will refuse {}", describe(rule),
                                    whole ? "is above" : "goes beyond", name_of(owner),
                                    whole ? "it" : "what it does not cover")});
    }
  }
  return warnings;
}

}  // namespace postern
