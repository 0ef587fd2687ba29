// The other hosts that an allowed destination may mean, each judged for itself.
#include <algorithm>

#include "proxy/core/lists.hpp"
#include "proxy/policy/policy.hpp"
#include "proxy/wire/resolver_files.hpp"

namespace postern {

void Policy::add_stand_ins(Grant& grant, const Attempt& attempt, const Answers& answers,
                           std::span<const Hostname> search_domains) const {
  if (!attempt.record_type.empty()) return;
  const auto& [host, port] = attempt.destination;
  if (host.name() == nullptr) {
    static const IpAddress ipv4 = IpAddress::parse("127.0.0.1").value();
    static const IpAddress ipv6 = IpAddress::parse("::1").value();
    if (*host.address() != ipv4 || !is_among(grant.addresses_, Cidr(ipv6))) return;
    const auto restricts = [&attempt](const IndexedRule* entry) {
      return entry->list != RuleList::allow && entry->has_port(attempt.destination.port);
    };
    if (std::ranges::any_of(index_.find(Host(ipv6)), restricts)) return;
    for (const Bound& ceiling : ceilings_) {
      if (std::ranges::any_of(ceiling.rules->index_.find(Host(ipv6)), restricts)) return;
    }
    grant.stand_ins_.push_back(Grant({Host(ipv6), port}));
    return;
  }
  const auto spells_out = [](const IndexedRule* entry) {
    return entry->list == RuleList::allow && !entry->rule->host.wildcard;
  };
  const bool has_dot = host.name()->to_string().contains('.');
  for (const Hostname& domain : search_domains) {
    auto name = completed_by(*host.name(), domain);
    if (!name) continue;
    Host full(std::move(*name));
    // A wildcard over a search domain would make every public name a short one.
    if (has_dot && std::ranges::none_of(index_.find(full), spells_out)) continue;
    Attempt other = attempt;
    other.destination.host = std::move(full);
    auto decision = decide(other, answers);
    if (auto* allowed = std::get_if<Grant>(&decision);
        allowed != nullptr && allowed->protocol() == grant.protocol()) {
      grant.stand_ins_.push_back(std::move(*allowed));
    }
  }
}

bool Policy::opens(const Hostname& name, const IpAddress& address) const {
  return std::ranges::any_of(index_.find(Host(name)), [&](const IndexedRule* entry) {
    return entry->list == RuleList::allow &&
           std::ranges::any_of(entry->rule->addresses,
                               [&](const Cidr& range) { return range.contains(address); });
  });
}

}  // namespace postern
