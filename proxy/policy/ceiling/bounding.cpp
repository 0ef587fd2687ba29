// How ceilings bound a policy. Each is a `Policy` itself, and the stricter decision stands.
#include <algorithm>

#include "proxy/core/lists.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {
namespace {

// The protocol of a connection that would go uninspected.
std::optional<Protocol> tunnel_in(const Decision& decision) {
  std::optional<Protocol> protocol;
  if (const auto* grant = std::get_if<Grant>(&decision)) protocol = grant->protocol();
  if (const auto* ask = std::get_if<Ask>(&decision)) protocol = ask->proposal.protocol;
  return protocol && is_tunnel(*protocol) ? protocol : std::nullopt;
}

Refusal refusal_of_protocol(CeilingOwner owner, const Destination& destination, Protocol protocol) {
  return refusal_by(owner, fmt::format("it does not allow `protocol: {}` for {}", name_of(protocol),
                                       destination.to_string()));
}

// Two ranges either nest or are apart.
std::vector<Cidr> ranges_in_both(const std::vector<Cidr>& ranges, const std::vector<Cidr>& others) {
  std::vector<Cidr> both;
  for (const Cidr& range : ranges) {
    for (const Cidr& other : others) {
      if (other.contains(range)) {
        add_once(both, range);
      } else if (range.contains(other)) {
        add_once(both, other);
      }
    }
  }
  return both;
}

}  // namespace

Decision Policy::decide(const Attempt& attempt, const Answers& answers, Consent consent) const {
  auto decision = decide_alone(attempt, answers, consent);
  for (const Bound& ceiling : ceilings_) {
    auto bar = hold_under(ceiling, attempt, decision);
    if (!bar) continue;
    // A deny rule, an answer or an evasion keeps its own code, so that whoever watches for it sees
    // it.
    auto* own = std::get_if<Refusal>(&decision);
    if (own == nullptr || own->reason == Reason::not_allowed) return std::move(*bar);
    own->suggestion.clear();
    break;
  }
  return decision;
}

std::optional<Refusal> Policy::ceiling_on(const Attempt& attempt) const {
  Decision undecided = Inspect{attempt.protocol};
  for (const Bound& ceiling : ceilings_) {
    if (auto bar = hold_under(ceiling, attempt, undecided)) return bar;
  }
  return std::nullopt;
}

std::optional<Refusal> Policy::hold_under(const Bound& ceiling, const Attempt& attempt,
                                          Decision& decision) {
  const Destination& destination = attempt.destination;
  Decision limit = ceiling.rules->decide_alone(attempt, Answers(), Consent::none);
  if (auto* refusal = std::get_if<Refusal>(&limit)) {
    if (!attempt.record_type.empty()) {
      refusal->detail = "no rule allows " + host_behind(destination.host).to_string();
    }
    return refusal_by(ceiling.owner, refusal->detail, std::move(refusal->rule));
  }

  const auto* inspect = std::get_if<Inspect>(&decision);
  const Protocol spoken = inspect != nullptr ? inspect->protocol : attempt.protocol;
  if (has_login(spoken) && !ceiling.rules->names_protocol(destination, spoken)) {
    return refusal_of_protocol(ceiling.owner, destination, spoken);
  }

  auto* grant = std::get_if<Grant>(&decision);
  const auto tunnel = attempt.method.empty() ? tunnel_in(decision) : std::nullopt;
  if (const auto widest = tunnel_in(limit); tunnel && widest != tunnel && widest != Protocol::tcp) {
    const auto* inspected = std::get_if<Inspect>(&limit);
    if (inspected != nullptr && inspected->protocol != Protocol::http) {
      return refusal_of_protocol(ceiling.owner, destination, *tunnel);
    }
    if (grant == nullptr || inspected != nullptr) {
      decision = Inspect();
      return std::nullopt;
    }
    grant->protocol_ = Protocol::tls;
  }

  if (auto* opened = std::get_if<Grant>(&limit); opened != nullptr && grant != nullptr) {
    auto both = ranges_in_both(grant->addresses_, opened->addresses_);
    grant->bounds_.push_back({ceiling.owner, std::move(opened->addresses_),
                              std::exchange(grant->addresses_, std::move(both))});
  }
  return std::nullopt;
}

bool Policy::names_protocol(const Destination& destination, Protocol protocol) const {
  return std::ranges::any_of(index_.find(destination.host), [&](const IndexedRule* entry) {
    return entry->list == RuleList::allow && entry->has_port(destination.port) &&
           (entry->rule->protocol == protocol || entry->rule->protocol == Protocol::tcp);
  });
}

void Policy::correct_tunnel_advice(const Attempt& attempt, Refusal& refusal) const {
  if (ceilings_.empty()) return;
  const Attempt connection{attempt.destination};
  const Answers none;
  const bool is_mismatch = refusal.reason == Reason::protocol_mismatch;
  const auto own = is_mismatch ? tunnel_in(decide_alone(connection, none)) : std::nullopt;
  std::optional<Protocol> wanted;
  if (attempt.method.empty()) wanted = own;
  for (const auto protocol : {Protocol::tls, Protocol::tcp}) {
    const Rule tunnel{{attempt.destination.host, false, attempt.destination.port}, protocol};
    if (refusal.suggestion == describe(tunnel)) wanted = protocol;
  }
  if (!wanted) return;
  for (const Bound& ceiling : ceilings_) {
    const auto widest = tunnel_in(ceiling.rules->decide_alone(connection, none));
    if (widest == wanted || widest == Protocol::tcp) continue;
    refusal.suggestion.clear();
    if (own || refusal.reason == Reason::not_allowed) {
      refusal = refusal_of_protocol(ceiling.owner, attempt.destination, *wanted);
    }
    return;
  }
}

// Where two of them want different languages, one goes unread, and its rule then allows nothing.
std::optional<Language> Policy::language_to_read(const Attempt& attempt) const {
  for (const Bound& ceiling : ceilings_) {
    if (const auto language = ceiling.rules->own_language_to_read(attempt)) return language;
  }
  return own_language_to_read(attempt);
}

bool Policy::names_tool(const Attempt& attempt, const std::string& tool) const {
  bool named = false;
  const auto consents = [&](const Policy& rules) {
    if (!rules.own_rule_names_tool(attempt, tool)) {
      return rules.own_language_to_read(attempt) != Language::llm;
    }
    named = true;
    return true;
  };
  return consents(*this) &&
         std::ranges::all_of(ceilings_, [&](const Bound& each) { return consents(*each.rules); }) &&
         named;
}

}  // namespace postern
