#include <random>

#include "catch.hpp"
#include "policy/judge.hpp"
#include "proxy/policy/ceiling/excess.hpp"

namespace postern {
namespace {

// Few hosts, ports and paths, so that rules and attempts meet often.
class RandomPolicies {
 public:
  explicit RandomPolicies(unsigned seed) : random_(seed) {}

  std::vector<Rule> rules(RuleList list, std::size_t most) {
    std::vector<Rule> made;
    for (auto left = below(most + 1); left > 0; --left) made.push_back(any_rule(list));
    return made;
  }

  Attempt any_attempt() {
    Attempt made = attempt(one_of<std::string>({"a.test", "a.test", "x.a.test", "10.0.0.1"}) +
                           one_of<std::string>({":443", ":443", ":80", ":22"}));
    const auto kind = below(8);
    if (kind == 0) made.record_type = "TXT";
    if (kind == 3) return login_attempt(made.destination, nullptr);
    if (kind < 3) return made;
    made.method = one_of<std::string>({"GET", "POST", "DELETE"});
    made.path = one_of<std::string>({"/", "/open/a", "/open/../shut", "/shut"});
    made.plaintext = below(4) == 0;
    made.websocket = made.method == "GET" && below(4) == 0;
    made.body = made.method == "GET" && below(4) == 0;
    if (below(5) == 0) made.method_overrides = {"DELETE"};
    if (below(3) == 0) {
      const Action action{Verb::tool, one_of<std::string>({"read", "write"})};
      made.content = std::make_shared<const Content>(Content{Language::mcp, "", {action}});
    }
    return made;
  }

  std::size_t below(std::size_t bound) { return random_() % bound; }

 private:
  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }

  Rule any_rule(RuleList list) {
    Rule made = rule(one_of<std::string>({"a.test", "a.test", "*.a.test", "*.test", "10.0.0.1"}) +
                     one_of<std::string>({"", "", ":443", ":22", ":1-1024"}));
    if (list == RuleList::allow && below(3) == 0) {
      made = opening(made, one_of<std::string>({"10.0.0.0/8", "10.1.0.0/16", "192.168.0.1"}));
    }
    if (list != RuleList::deny && below(3) == 0) {
      made.protocol = one_of<Protocol>({Protocol::tls, Protocol::tcp, Protocol::postgres});
      return made;
    }
    if (below(3) == 0) made.methods = {one_of<std::string>({"GET", "POST"})};
    if (below(3) == 0) made.paths = {"/open/**"};
    if (below(6) == 0) made.actions = exact_scope("", {Verb::tool, "read"});
    return made;
  }

  std::mt19937 random_;
};

bool opens_all_of(const Grant& wide, const Grant& narrow) {
  return std::ranges::all_of(narrow.addresses(), [&wide](const Cidr& range) {
    return std::ranges::any_of(wide.addresses(),
                               [&](const Cidr& own) { return own.contains(range); });
  });
}

// Whether a decision under a ceiling stays within what one side would do alone.
bool stays_within(const Decision& bounded, const Decision& alone) {
  if (std::holds_alternative<Refusal>(bounded)) return true;
  if (std::holds_alternative<Refusal>(alone)) return false;
  if (std::holds_alternative<Inspect>(bounded)) return true;
  if (std::holds_alternative<Inspect>(alone)) return false;
  const auto* grant = std::get_if<Grant>(&bounded);
  if (grant == nullptr) return true;
  const auto* wide = std::get_if<Grant>(&alone);
  return wide != nullptr && opens_all_of(*wide, *grant) &&
         (wide->protocol() == grant->protocol() || wide->protocol() == Protocol::tcp);
}

Texts warnings_under(std::vector<Rule> ceiling, const Rule& allowed) {
  Texts texts;
  for (const auto& warning : ceiling_warnings(
           {.allow = {allowed},
            .ceilings = {Ceiling::of(CeilingOwner::config, std::move(ceiling), {})}})) {
    texts.push_back(warning.text.substr(describe(allowed).size() + 1, 8));
  }
  return texts;
}

}  // namespace

TEST_CASE("nothing passes that a ceiling or the policy would not let through alone") {
  std::size_t granted = 0;
  std::size_t cut = 0;
  for (unsigned seed = 0; seed < 1500; ++seed) {
    CAPTURE(seed);
    RandomPolicies make(seed);
    PolicySettings settings{.unlisted = static_cast<Unlisted>(make.below(3)),
                            .allow = make.rules(RuleList::allow, 4),
                            .ask = make.rules(RuleList::ask, 1),
                            .deny = make.rules(RuleList::deny, 1)};
    Answers answers;
    for (const Rule& saved : make.rules(RuleList::allow, 2)) answers.add_saved(saved);
    const Policy own(settings, {});
    std::vector<std::unique_ptr<Policy>> limits;
    for (auto left = make.below(2) + 1; left > 0; --left) {
      const PolicySettings limit{.unlisted = Unlisted::deny,
                                 .allow = make.rules(RuleList::allow, 6),
                                 .deny = make.rules(RuleList::deny, 1)};
      settings.ceilings.push_back(Ceiling::of(CeilingOwner::config, limit.allow, limit.deny));
      limits.push_back(std::make_unique<Policy>(limit, std::vector<CredentialScope>()));
    }
    const Policy bounded(settings, {});
    for (int round = 0; round < 20; ++round) {
      CAPTURE(round);
      const Attempt tried = make.any_attempt();
      const auto consent = static_cast<Consent>(make.below(2));
      const auto decision = bounded.decide(tried, answers, consent);
      const auto alone = own.decide(tried, answers, consent);
      REQUIRE(stays_within(decision, alone));
      bool all_grant = std::holds_alternative<Grant>(alone);
      for (const auto& limit : limits) {
        const auto allowed = limit->decide(tried, {});
        REQUIRE(stays_within(decision, allowed));
        all_grant = all_grant && std::holds_alternative<Grant>(allowed);
      }
      const auto* refusal = std::get_if<Refusal>(&decision);
      // Nor is anything refused without cause.
      if (all_grant && tried.protocol == Protocol::http) REQUIRE(refusal == nullptr);
      if (std::holds_alternative<Grant>(decision)) ++granted;
      if (refusal == nullptr || !is_above_a_ceiling(refusal->reason)) continue;
      REQUIRE(refusal->suggestion.empty());
      if (std::holds_alternative<Grant>(alone)) ++cut;
    }
  }
  CHECK(granted > 500);
  CHECK(cut > 500);
}

TEST_CASE("a tunnel is no wider than the ceiling's") {
  const auto under = [](Protocol session, Rule limit) {
    return Judge({.allow = {tunnel("a.test:443", session)},
                  .ceilings = {Ceiling::of(CeilingOwner::tenant, {std::move(limit)}, {})}})(
        "a.test:443");
  };
  CHECK(under(Protocol::tls, tunnel("a.test:1-1024", Protocol::tcp)) == "tls");
  CHECK(under(Protocol::tcp, tunnel("a.test", Protocol::tls)) == "tls");
  CHECK(under(Protocol::tcp, rule("a.test")) == "inspect");
  CHECK(under(Protocol::tcp, tunnel("a.test:443", Protocol::ssh)) == "above_tenant_ceiling");
  CHECK(under(Protocol::ssh, rule("a.test")) == "above_tenant_ceiling");
  CHECK(under(Protocol::ssh, tunnel("a.test:443", Protocol::tcp)) == "inspect");
}

TEST_CASE("a ceiling hides no evasion and no deny rule") {
  const Judge judge({.deny = {rule("a.test")}, .ceilings = {Ceiling()}});
  CHECK(judge("a.test:443") == "denied_by_rule");
  CHECK(judge("10.0.0.1:443") == "private_address");
  CHECK(judge.as<Refusal>("10.0.0.1:443").suggestion.empty());
  CHECK(judge("b.test:443") == "above_ceiling");
}

TEST_CASE("a rule is warned of as far as the ceiling cuts it") {
  CHECK(warnings_under({rule("*.test")}, rule("a.test", {"GET"})).empty());
  CHECK(warnings_under({rule("a.test:80"), rule("a.test:443")}, rule("a.test")).empty());
  CHECK(warnings_under({rule("a.test")}, rule("b.test")) == Texts{"is above"});
  CHECK(warnings_under({rule("a.test")}, rule("a.test:8443")) == Texts{"is above"});
  CHECK(warnings_under({rule("a.test", {"GET"})}, rule("a.test")) == Texts{"goes bey"});
  CHECK(warnings_under({rule("x.a.test")}, rule("*.a.test")) == Texts{"goes bey"});
  CHECK(warnings_under({rule("a.test")}, tunnel("a.test", Protocol::tls)) == Texts{"goes bey"});
  CHECK(warnings_under({rule("a.test")}, opening(rule("a.test"), "10.0.0.1")) == Texts{"goes bey"});
}

}  // namespace postern
