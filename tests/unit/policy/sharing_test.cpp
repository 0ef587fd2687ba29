#include "proxy/policy/sets/sharing.hpp"

#include <random>
#include <set>

#include "catch.hpp"
#include "policy/judge.hpp"
#include "proxy/policy/roaming.hpp"

namespace postern {
namespace {

constexpr std::array hosts{"a.test", "b.a.test", "c.b.a.test", "xa.test", "d.test"};

// Few hosts, so that rules overlap in every way.
struct Dice {
  std::size_t below(std::size_t count) { return engine() % count; }

  Rule any_rule(RuleList list) {
    const auto* wildcard = below(2) == 0 ? "*." : "";
    const auto* port = below(3) == 0 ? ":443" : "";
    const auto host = fmt::format("{}{}{}", wildcard, hosts.at(below(hosts.size())), port);
    const auto kind = below(5);
    if (kind == 0) return rule(host, {"POST"});
    if (kind == 1) return rule(host, {}, {"/x"});
    if (kind > 2 || list == RuleList::deny) return rule(host);
    return tunnel(host, std::array{Protocol::tls, Protocol::tcp, Protocol::ssh}.at(below(3)));
  }

  PolicySettings any_policy() {
    PolicySettings policy{.unlisted = Unlisted::deny};
    for (const auto list : {RuleList::allow, RuleList::ask, RuleList::deny}) {
      for (auto count = below(list == RuleList::allow ? 6 : 2); count > 0; --count) {
        own_rules(policy, list).push_back(any_rule(list));
      }
    }
    return policy;
  }

  std::mt19937 engine{7};  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat
};

PolicySettings with_rules_of(PolicySettings policy, const PolicySettings& more) {
  for (const auto list : {RuleList::allow, RuleList::ask, RuleList::deny}) {
    std::ranges::copy(own_rules(more, list), std::back_inserter(own_rules(policy, list)));
  }
  return policy;
}

PolicySettings shared(PolicySettings policy) {
  share_rules(policy);
  return policy;
}

Texts rulings(const PolicySettings& policy) {
  const Judge judge(policy);
  Texts all;
  for (const auto* host : hosts) {
    for (const auto* form : {"@:443", "@:22", "GET @:443 /", "POST @:443 /x"}) {
      const Attempt judged = attempt(replace_all(form, "@", host));
      all.push_back(judge(judged));
      const auto decision = judge.policy.decide(judged, judge.answers);
      if (const auto* grant = std::get_if<Grant>(&decision)) all.push_back(grant->rule());
      if (const auto* refusal = std::get_if<Refusal>(&decision)) all.push_back(refusal->rule);
    }
  }
  return all;
}

TEST_CASE("a rule decides the same whether it is shared or a policy's own") {
  Dice dice;
  for (int round = 0; round < 200; ++round) {
    const auto config = dice.any_policy();
    const auto added = dice.any_policy();
    REQUIRE(rulings(with_rules_of(shared(config), added)) == rulings(with_rules_of(config, added)));
  }
}

TEST_CASE("narrowing keeps the same rules whether they are shared or a policy's own") {
  const auto texts = [](const PolicySettings& policy, RuleList list) {
    std::set<std::string> all;
    for (const auto* rules : rule_lists(policy, list)) {
      for (const Rule& each : *rules) all.insert(describe(each));
    }
    return all;
  };
  Dice dice;
  for (int round = 0; round < 200; ++round) {
    const auto common = dice.any_policy();
    const auto before = with_rules_of(dice.any_policy(), common);
    const auto after = with_rules_of(dice.any_policy(), common);
    auto given = round % 2 == 0 ? shared(before) : before;
    narrow_rules(given, round % 4 < 2 ? shared(after) : after);

    auto allowed = texts(before, RuleList::allow);
    std::erase_if(allowed,
                  [&](const auto& text) { return !texts(after, RuleList::allow).contains(text); });
    REQUIRE(texts(given, RuleList::allow) == allowed);
    for (const auto list : {RuleList::ask, RuleList::deny}) {
      REQUIRE(texts(given, list) == texts(with_rules_of(before, after), list));
    }
  }
}

TEST_CASE("a provider's tool may not roam where a deny list or a shared rule covers a part") {
  PolicySettings policy = shared({.deny = {rule("a.rule.test"), rule("*.wild.test")}});
  policy.shared.push_back(SharedRules::of({.deny_list = DenyList{"l", "c", "a.list.test "}}));
  const Judge judge(policy);
  const auto bar = [&judge](std::string_view host) {
    const auto refusal =
        bar_to_roaming(judge.policy.index(), attempt(fmt::format("GET {}:443 /**", host)));
    return refusal ? refusal->rule : "none";
  };
  CHECK(bar("rule.test") == "a.rule.test");
  CHECK(bar("wild.test") == "*.wild.test");
  CHECK(bar("list.test") == "deny_lists: l");
  CHECK(bar("b.list.test") == "none");
  CHECK(bar("ist.test") == "none");
}

}  // namespace
}  // namespace postern
