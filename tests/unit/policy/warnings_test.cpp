#include "proxy/policy/warnings.hpp"

#include "catch.hpp"
#include "policy/judge.hpp"

namespace postern {
namespace {

std::string warnings_of(const PolicySettings& settings,
                        const std::vector<CredentialScope>& enabled = {}) {
  return join(policy_warnings(settings, enabled), "\n");
}

TEST_CASE("Warnings name the rules that have no effect") {
  const Rule narrow = rule("x.a.test", {"GET"}, {"/pub/a/*"});
  for (const Rule& broad : {rule("x.a.test"), rule("*.a.test"), rule("x.a.test:443"),
                            rule("x.a.test", {"GET"}, {"/pub/**"})}) {
    CAPTURE(describe(broad));
    CHECK(warnings_of({.allow = {broad, narrow}}).contains("limits nothing"));
  }
  for (const Rule& other :
       {rule("a.test"), rule("x.a.test:81"), rule("x.a.test", {"PUT"}), narrow}) {
    CAPTURE(describe(other));
    CHECK(warnings_of({.allow = {other, narrow}}).empty());
  }
  CHECK(warnings_of({.allow = {narrow}, .deny = {rule("*.a.test")}}).contains("allows nothing"));
  CHECK(warnings_of({.allow = {rule("*.a.test")}, .deny = {rule("a.test"), rule("x.a.test")}})
            .empty());
  CHECK(warnings_of({.allow = {tunnel("x.a.test", Protocol::tls)}, .deny = {narrow}})
            .contains("is inspected"));
  CHECK(warnings_of({.allow = {rule("*.github.io")}}).contains("anyone can"));
}

TEST_CASE("A rule that adds something to a broader one gets no warning") {
  const Rule reading = rule("a.test", {"GET"});
  CHECK(warnings_of({.allow = {rule("a.test", {}, {"/**"}), reading}}).contains("limits nothing"));
  CHECK(warnings_of({.allow = {rule("a.test"), opening(reading, "10.0.0.1")}}).empty());
  CHECK(
      warnings_of({.allow = {rule("a.test", {}, {"/a/**"}), rule("a.test", {}, {"/b"})}}).empty());
  CHECK(warnings_of({.allow = {reading}, .deny = {rule("a.test:80")}}).empty());

  Rule without_websockets = rule("a.test");
  without_websockets.websocket = false;
  Rule with_websockets = reading;
  with_websockets.websocket = true;
  CHECK(warnings_of({.allow = {without_websockets, with_websockets}}).empty());
}

TEST_CASE("Warnings see through git rules and credentials") {
  Rule git = rule("a.test");
  git.actions = ActionScope{Language::git};
  Rule narrower = git;
  narrower.methods = {"GET"};
  CHECK(warnings_of({.allow = {git, narrower}}).contains("limits nothing"));
  CHECK(warnings_of({.allow = {git, rule("a.test", {"POST"}, {"/*/*.git/**"})}})
            .contains("limits no write"));
  CHECK(warnings_of({.allow = {tunnel("a.test", Protocol::tls)}},
                    {{.name = "key", .hosts = {rule("a.test")}}})
            .contains("is inspected"));
}

TEST_CASE("The search for overlaps says where it gave up") {
  const auto warnings = policy_warnings({.allow = {rule("a.test"), rule("b.test")}}, {}, 0);
  REQUIRE(warnings.size() == 1);
  CHECK(warnings.front().contains("were not checked"));
}

}  // namespace
}  // namespace postern
