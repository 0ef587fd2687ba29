#include "proxy/policy/rule_index.hpp"

namespace postern {
namespace {

std::string_view index_key_of(const Host& host) {
  if (host.name() != nullptr) return host.name()->to_string();
  const auto& bytes = host.address()->bytes();
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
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
  }
}

std::vector<const IndexedRule*> RuleIndex::find(const Host& host, bool below) const {
  std::vector<const IndexedRule*> found;
  const auto take = [&found](const auto& table, std::string_view key) {
    const auto bucket = table.find(key);
    if (bucket == table.end()) return;
    found.reserve(found.size() + bucket->second.size());
    for (const IndexedRule& entry : bucket->second) found.push_back(&entry);
  };
  const auto key = index_key_of(host);
  if (host.name() == nullptr) {
    take(addresses_, key);
    return found;
  }
  take(below ? wildcards_ : names_, key);
  for (auto dot = key.find('.'); dot != std::string_view::npos; dot = key.find('.', dot + 1)) {
    take(wildcards_, key.substr(dot + 1));
  }
  return found;
}

}  // namespace postern
