// The parts of which rules are made: methods, paths, hosts, action scopes and parent proxies.
#include <random>

#include "catch.hpp"
#include "policy/plain_glob.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/credentials/check.hpp"
#include "proxy/policy/glob.hpp"
#include "proxy/policy/path.hpp"
#include "proxy/policy/policy.hpp"
#include "proxy/policy/rule.hpp"
#include "proxy/policy/warnings.hpp"
#include "scratch.hpp"

namespace postern {
namespace {

const Action fetch{Verb::fetch};
const Action download{Verb::lfs, "download"};

Rule rule_for(std::optional<ActionScope> scope = std::nullopt) {
  return {.host = HostPattern::parse("a.test").value(), .actions = std::move(scope)};
}

Attempt doing(std::vector<Action> actions) {
  const Content content{Language::graphql, "", std::move(actions)};
  return {.destination = Destination::parse("a.test:443").value(),
          .method = "GET",
          .path = "/graphql",
          .content = std::make_shared<const Content>(content)};
}

TEST_CASE("A rule lists real methods only") {
  CHECK(is_listable_method("M-SEARCH_2"));
  for (const auto* method : {"", "ANY", "ALL", "*", "GET|POST"}) {
    CAPTURE(method);
    CHECK_FALSE(is_listable_method(method));
  }
}

TEST_CASE("No short cut changes what a glob matches") {
  const std::vector<std::string> parts{"a", "b", "ab", "/", "/", "*", "**", "/**/"};
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  int matches = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string pattern;
    std::string text;
    for (auto left = random() % 8; left > 0; --left) pattern += parts[random() % parts.size()];
    for (auto left = random() % 12; left > 0; --left) text += parts[random() % 5];
    const bool expected = plain_glob_matches(pattern, text);
    if (glob_matches(pattern, text) != expected) FAIL(pattern << " against " << text);
    if (expected) ++matches;
  }
  CHECK(matches > 1000);
}

TEST_CASE("A guard keeps the ports that no credential names") {
  const auto hosts_beside = [](std::string_view host) {
    const std::vector<SessionCredential> own{{{"own", {{HostPattern::parse(host).value()}}}}};
    const auto guards = guards_beside({{"guard", {rule_for()}}}, own);
    return guards.empty() ? "" : describe(guards.front().hosts.front());
  };
  CHECK(hosts_beside("b.test") == "a.test");
  CHECK(hosts_beside("a.test:80") == "a.test:443");
  CHECK(hosts_beside("*.test").empty());
}

TEST_CASE("A pattern that could never match says what to write") {
  CHECK(error_of(check_path_pattern("https://a.test/b/**")).ends_with("only its path, /b/**"));
  CHECK(error_of(check_path_pattern("https://a.test")).ends_with("only its path, /**"));
  CHECK(error_of(check_path_pattern("/a b")).contains("write a space as %20"));
  CHECK(error_of(check_path_pattern("/a\x7f")).contains("control character"));
  CHECK(error_of(HostPattern::parse("*.10.0.0.1")).contains("before a name, not an address"));
}

TEST_CASE("A suggested rule quotes what YAML or a shell would misread") {
  CHECK(to_lower(exact_path_pattern("/a'b\"c")) == "/a%27b%22c");
  Rule rule = rule_for();
  rule.methods = {"NULL"};
  rule.paths = {"/a:", "/a\"b"};
  CHECK(describe(rule) == R"({host: a.test, methods: ["NULL"], paths: ["/a:", "/a\"b"]})");
}

TEST_CASE("An allowed scope reads what it leaves out, in its own language and repositories") {
  const ActionScope open{Language::git, {"a/*"}};
  CHECK(scope_allows(open, "a/b", download));
  CHECK_FALSE(scope_allows(open, "c/b", fetch));
  CHECK_FALSE(scope_allows(open, "a/b", {Verb::query, "viewer"}));

  CHECK(scope_allows({Language::git, {}, {{"fetch", {"**"}}}}, "a", download));
  const ActionScope no_fetch{Language::git, {}, {{"fetch", {}}, {"push", {}}}};
  CHECK_FALSE(scope_allows(no_fetch, "a", fetch));
  CHECK_FALSE(scope_allows(no_fetch, "a", download));
  CHECK_FALSE(scope_allows(no_fetch, "a", {Verb::prepare_push}));
  CHECK(scope_allows({Language::git, {}, {{"lfs", {"upload"}}}}, "a", {Verb::prepare_push}));

  const ActionScope one_query{Language::graphql, {}, {{"queries", {"viewer"}}}};
  CHECK(scope_allows(one_query, "", {Verb::query, "__typename"}));
  CHECK_FALSE(scope_allows(one_query, "", {Verb::query, "other"}));
}

TEST_CASE("A denied fetch takes LFS downloads with it, and nothing else") {
  const ActionScope denied{Language::git, {"a"}, {{"fetch", {"**"}}}};
  CHECK(scope_catches(denied, "A", download));
  CHECK_FALSE(scope_catches(denied, "a", {Verb::lfs, "upload"}));
  CHECK_FALSE(scope_catches(denied, "b", download));
  CHECK_FALSE(scope_catches(denied, "a", {Verb::tool, "download"}));
  CHECK_FALSE(scope_catches({Language::git, {}, {{"push", {"**"}}}}, "a", download));
}

TEST_CASE("An answer about one action covers no other") {
  const auto answer = exact_scope("a", {Verb::push, "refs/heads/b"});
  CHECK(scope_includes(answer, answer));
  CHECK_FALSE(scope_includes(answer, exact_scope("other", {Verb::push, "refs/heads/b"})));
  CHECK_FALSE(scope_includes(answer, exact_scope("a", {Verb::delete_ref, "refs/heads/b"})));
  CHECK(exact_scope("", {Verb::session, "end"}).names.empty());
}

TEST_CASE("A read-only answer leaves out mutations") {
  const Ask ask{rule_for({{Language::graphql, {}, {{"queries", {"a"}}, {"mutations", {"b"}}}}})};
  const Rule added = Answers().approve(ask, true);
  CHECK(allows(added, doing({{Verb::query, "a"}})));
  CHECK_FALSE(allows(added, doing({{Verb::query, "a"}, {Verb::mutation, "b"}})));
  CHECK_FALSE(allows(added, doing({})));
  auto unread = doing({});
  unread.content.reset();
  CHECK_FALSE(allows(added, unread));
}

TEST_CASE("Each method override must be allowed, and there can be only a few") {
  Rule reads = rule_for();
  reads.methods = {"GET"};
  auto attempt = doing({});
  attempt.content.reset();
  const auto plain = attempt;
  attempt.method_overrides = {"PUT"};
  CHECK(allows(reads, plain));
  CHECK_FALSE(allows(reads, attempt));
  CHECK_FALSE(has_same_actions(plain, attempt));

  const Policy policy({.allow = {rule_for()}}, {});
  CHECK(std::holds_alternative<Grant>(policy.decide(attempt, {})));
  attempt.method_overrides.resize(limits::method_overrides + 1, "PUT");
  CHECK(std::get<Refusal>(policy.decide(attempt, {})).reason == Reason::bad_request);
}

TEST_CASE("Warnings end by saying that there may be more") {
  const PolicySettings settings{.allow = std::vector(500, rule_for()), .deny = {rule_for()}};
  const auto warnings = policy_warnings(settings, {});
  CHECK(warnings.size() < settings.allow.size());
  CHECK(warnings.back().contains("were not checked"));
}

TEST_CASE("A parent proxy and its exceptions are read as curl reads them") {
  CHECK(ParentProxy::from_url("proxy.test/")->url_with_password() == "http://:@proxy.test:80");
  CHECK(error_of(ParentProxy::from_url("http://:word@proxy.test")).contains("needs a user name"));
  const auto covers = [](std::string_view pattern, std::string_view destination) {
    return DirectPattern::parse(pattern).value().covers(Destination::parse(destination).value());
  };
  CHECK(covers("*", "a.test:1"));
  CHECK(covers("10.0.0.0/8", "10.1.2.3:1"));
  CHECK_FALSE(covers("10.0.0.0/8", "11.1.2.3:1"));
  CHECK_FALSE(covers("10.0.0.0/8", "a.test:1"));
  CHECK(covers("*.a.test", "b.a.test:1"));
  CHECK(covers("a.test:1", "a.test:1"));
  CHECK_FALSE(covers("a.test:1", "a.test:2"));
  CHECK_FALSE(covers("a.test", "10.1.2.3:1"));
  CHECK_FALSE(covers("10.1.2.3:1", "a.test:1"));
}

}  // namespace
}  // namespace postern
