// Which names a sandbox may have looked up for records besides addresses: those that a connection
// could have looked up anyway, and a host's well-known services.
#include <algorithm>
#include <array>

#include "proxy/core/lists.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {
namespace {

// A fixed list, since free labels would carry data to whoever serves that zone.
constexpr auto well_known_services = std::to_array<std::string_view>({
    "_mongodb._tcp.",
    "_postgresql._tcp.",
    "_mysql._tcp.",
    "_mysqlx._tcp.",
    "_redis._tcp.",
    "_etcd-client._tcp.",
    "_etcd-client-ssl._tcp.",
    "_ldap._tcp.",
    "_ldaps._tcp.",
    "_kerberos._tcp.",
    "_kerberos._udp.",
    "_xmpp-client._tcp.",
    "_xmpps-client._tcp.",
    "_sip._tcp.",
    "_sips._tcp.",
    "_imap._tcp.",
    "_imaps._tcp.",
    "_submission._tcp.",
    "_submissions._tcp.",
    "_caldavs._tcp.",
    "_carddavs._tcp.",
    "_matrix-fed._tcp.",
    "_minecraft._tcp.",
    "_dmarc.",
    "_mta-sts.",
});

Host without_service_labels(const Host& host) {
  const std::string text = host.to_string();
  std::string_view rest = text;
  while (rest.starts_with('_') && rest.contains('.')) rest.remove_prefix(rest.find('.') + 1);
  return Host::parse(rest).value_or(host);
}

// Whether a rule or an answer stands in the way, rather than the lack of one.
const Refusal* lookup_bar(const Decision& decision) {
  const auto* refusal = std::get_if<Refusal>(&decision);
  const bool barred =
      refusal != nullptr && (!refusal->rule.empty() || refusal->reason == Reason::prompt_denied);
  return barred ? refusal : nullptr;
}

}  // namespace

Host host_behind(const Host& looked_up) {
  Host host = without_service_labels(looked_up);
  const std::string name = looked_up.to_string();
  const auto service = std::string_view(name).substr(0, name.size() - host.to_string().size());
  return is_among(well_known_services, service) ? host : looked_up;
}

Decision Policy::decide_any_port(const Host& host, const Answers& answers) const {
  const auto rules = index_.find(host);
  std::vector<std::uint16_t> ports;
  // The two ends stand for a range.
  const auto add_ports_of = [&](const Rule& rule) {
    for (const PortRange range : rule.host.allowed_ports()) {
      for (const auto port : {range.first, range.last}) {
        if (allows_destination(rule, {host, port})) add_once(ports, port);
      }
    }
  };
  for (const auto* entry : rules) {
    if (entry->list == RuleList::allow) add_ports_of(*entry->rule);
  }
  std::ranges::for_each(answers.own_.hosts, add_ports_of);
  std::ranges::for_each(answers.saved_, add_ports_of);
  if (ports.empty()) ports.push_back(https_port);

  Refusal refusal{Reason::not_allowed};
  for (const auto port : ports) {
    const auto rule_in = [&](RuleList list) {
      const auto found = std::ranges::find_if(rules, [&](const IndexedRule* entry) {
        return entry->list == list && entry->has_port(port);
      });
      return found == rules.end() ? nullptr : *found;
    };
    auto decision = decide_alone({{host, port}}, answers);
    if (std::holds_alternative<Inspect>(decision)) {
      const auto* allow = rule_in(RuleList::allow);
      if (allow != nullptr && rule_in(RuleList::ask) == nullptr &&
          rule_in(RuleList::deny) == nullptr) {
        Grant grant({host, port});
        grant.rule_ = allow->text;
        return grant;
      }
      // Those rules might leave no request that passes, so one must be seen to.
      decision = decide_alone({{host, port}, "GET", "/"}, answers);
    }
    if (std::holds_alternative<Grant>(decision)) return decision;
    if (const auto* bar = lookup_bar(decision)) refusal = {bar->reason, "", bar->rule};
    if (const auto* ask = std::get_if<Ask>(&decision); ask != nullptr && !ask->ask_rule.empty()) {
      refusal = {Reason::not_allowed, "", ask->ask_rule};
    }
  }
  return refusal;
}

Decision Policy::decide_lookup(const Destination& asked, const Answers& answers) const {
  const Host behind = host_behind(asked.host);
  auto decision = decide_any_port(asked.host, answers);
  if (const Host host = without_service_labels(asked.host);
      host != asked.host && lookup_bar(decision) == nullptr) {
    auto of_host = decide_any_port(host, answers);
    const bool lends = host == behind && std::holds_alternative<Grant>(of_host);
    if (lends || lookup_bar(of_host) != nullptr) decision = std::move(of_host);
  }
  if (const auto* allowed = std::get_if<Grant>(&decision)) {
    Grant grant(asked);
    grant.reason_ = allowed->reason();
    grant.rule_ = allowed->rule();
    return grant;
  }
  const bool barred = lookup_bar(decision) != nullptr;
  Refusal refusal = std::get<Refusal>(std::move(decision));
  refusal.detail =
      fmt::format("the DNS records of {} are looked up only if the policy allows {}{}",
                  asked.host.to_string(), behind.to_string(), barred ? " with no question" : "");
  // Any allow rule lets a name be looked up, so this asks for the least.
  if (!barred)
    refusal.suggestion = describe({.host = {behind}, .methods = {"GET"}, .paths = {"/"}});
  return refusal;
}

}  // namespace postern
