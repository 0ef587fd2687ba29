#include "proxy/policy/rule_index.hpp"

#include <algorithm>
#include <tuple>

#include "proxy/policy/sets/name_order.hpp"
#include "proxy/policy/sets/rule_set.hpp"

namespace postern {
namespace {

std::string_view index_key_of(const Host& host) {
  if (host.name() != nullptr) return host.name()->to_string();
  const auto& bytes = host.address()->bytes();
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Of two rules that cover one host. This is the order of one index to which the lists were added
// as a policy adds them.
bool is_found_earlier(const IndexedRule* one, const IndexedRule* other) {
  const auto rank = [](const IndexedRule& entry) {
    const HostPattern& pattern = entry.rule->host;
    return std::tuple(pattern.wildcard, SIZE_MAX - index_key_of(pattern.host).size(),
                      entry.list != RuleList::deny, entry.list != RuleList::ask,
                      entry.list != RuleList::allow);
  };
  return rank(*one) < rank(*other);
}

}  // namespace

bool IndexedRule::has_port(std::uint16_t port) const {
  if (rule->host.port) return rule->host.port->contains(port);
  return list == RuleList::ask || list == RuleList::deny || is_web_port(port);
}

std::optional<PortRange> IndexedRule::ports_among(PortRange wanted) const {
  if (!rule->host.port && (list == RuleList::ask || list == RuleList::deny)) return wanted;
  for (const PortRange own : rule->host.allowed_ports()) {
    if (const auto shared = own.shared_with(wanted)) return shared;
  }
  return std::nullopt;
}

void RuleIndex::add(const std::vector<Rule>& rules, RuleList list) {
  for (const Rule& rule : rules) {
    auto& by_name = rule.host.wildcard ? wildcards_ : names_;
    auto& table = rule.host.host.name() != nullptr ? by_name : addresses_;
    table[index_key_of(rule.host.host)].push_back({&rule, list, describe(rule)});
    if (const auto* name = rule.host.host.name()) ordered_.emplace_back(name->to_string());
  }
  put_in_name_order(ordered_);
}

std::vector<const IndexedRule*> RuleIndex::find(const Host& host, bool below) const {
  std::vector<const IndexedRule*> found;
  for (const RuleSet* set : included_) set->index().find_own(host, below, found);
  find_own(host, below, found);
  if (included_.empty()) return found;
  // Each index has given its own in order, and rules of one rank must keep theirs.
  for (auto next = std::ranges::is_sorted_until(found, is_found_earlier); next != found.end();
       ++next) {
    std::rotate(std::upper_bound(found.begin(), next, *next, is_found_earlier), next, next + 1);
  }
  for (const RuleSet* set : included_) {
    if (!set->listed_over(host).empty()) found.push_back(&set->list_entry());
  }
  return found;
}

std::vector<const IndexedRule*> RuleIndex::find_under(const Host& host, RuleList list) const {
  std::vector<const IndexedRule*> found;
  if (host.name() == nullptr) return found;
  for (const RuleSet* set : included_) {
    if (set->list() != list) continue;
    std::ranges::copy(set->index().find_under(host, list), std::back_inserter(found));
    if (set->lists_any_below(host)) found.push_back(&set->list_entry());
  }
  const auto take = [&](const auto& table, std::string_view key) {
    const auto bucket = table.find(key);
    if (bucket == table.end()) return;
    for (const IndexedRule& entry : bucket->second) {
      if (entry.list == list) found.push_back(&entry);
    }
  };
  take(wildcards_, index_key_of(host));
  for (const auto name : names_below(ordered_, index_key_of(host))) {
    take(names_, name);
    take(wildcards_, name);
  }
  return found;
}

void RuleIndex::find_own(const Host& host, bool below,
                         std::vector<const IndexedRule*>& found) const {
  if (ordered_.empty() && addresses_.empty()) return;
  const auto take = [&found](const auto& table, std::string_view key) {
    const auto bucket = table.find(key);
    if (bucket == table.end()) return;
    found.reserve(found.size() + bucket->second.size());
    for (const IndexedRule& entry : bucket->second) found.push_back(&entry);
  };
  const auto key = index_key_of(host);
  if (host.name() == nullptr) {
    take(addresses_, key);
    return;
  }
  take(below ? wildcards_ : names_, key);
  for (auto dot = key.find('.'); dot != std::string_view::npos; dot = key.find('.', dot + 1)) {
    take(wildcards_, key.substr(dot + 1));
  }
}

}  // namespace postern
