#include "proxy/policy/policy.hpp"

#include <algorithm>

#include "catch.hpp"
#include "policy/judge.hpp"
#include "proxy/policy/path.hpp"
#include "proxy/policy/settings_json.hpp"

namespace postern {
namespace {

constexpr auto closed = Unlisted::deny;

TEST_CASE("An allow names a host on ports 80 and 443, or the names below it") {
  const std::vector rules{rule("a.test"), rule("*.b.test"), rule("c.test:8443"), rule("[::1]:81")};
  const Judge judge({.unlisted = closed, .allow = rules});
  const auto allowed_alone = [&](const char* host) {
    return std::ranges::any_of(
        rules, [&](const Rule& one) { return allows_destination(one, attempt(host).destination); });
  };
  for (const auto* host :
       {"a.test:80", "A.TEST.:443", "x.b.test:443", "x.y.b.test:80", "c.test:8443", "[::1]:81"}) {
    CAPTURE(host);
    CHECK(judge(host) == "inspect");
    CHECK(judge(fmt::format("GET {} /", host)) == "allowed");
    CHECK(allowed_alone(host));
  }
  for (const auto* host : {"x.a.test:443", "nota.test:443", "a.test:8443", "b.test:443",
                           "notb.test:443", "x.b.test.c.test:443", "c.test:443", "[::1]:80"}) {
    CAPTURE(host);
    CHECK(judge(host) == "not_allowed");
    CHECK(judge(fmt::format("GET {} /", host)) == "not_allowed");
    CHECK_FALSE(allowed_alone(host));
  }
}

TEST_CASE("Deny beats ask and ask beats allow, on every port") {
  const Judge judge({.allow = {rule("x.a.test"), rule("x.a.test:81"), rule("b.test")},
                     .ask = {rule("x.a.test"), rule("b.test", {"DELETE"})},
                     .deny = {rule("*.a.test"), rule("b.test", {}, {"/admin/**"})}});
  CHECK(judge("x.a.test:81") == "denied_by_rule");
  CHECK(judge("GET x.a.test:443 /", Consent::once) == "denied_by_rule");
  CHECK(judge.as<Refusal>("x.a.test:443").suggestion.empty());
  CHECK(judge("b.test:443") == "inspect");
  CHECK(judge("GET b.test:443 /x") == "allowed");
  CHECK(judge("DELETE b.test:443 /x") == "ask");
  CHECK(judge("delete b.test:443 /x") == "not_allowed");
  CHECK(judge("DELETE b.test:443 /admin/x") == "denied_by_rule");
  CHECK(judge("GET b.test:9999 /admin") == "denied_by_rule");
}

TEST_CASE("A request outside an allow is refused with the rule it needs, or learned") {
  const std::vector rules{rule("a.test", {"GET"}, {"/pub/**"}), rule("b.test", {"GET"})};
  Judge judge({.allow = rules});
  judge.answers.add_saved(rule("a.test:443"));
  CHECK(judge("POST a.test:443 /pub/x", Consent::once) == "not_allowed");
  CHECK(judge("get a.test:443 /pub/x") == "not_allowed");
  CHECK(judge.as<Refusal>("GET a.test:443 /x*").suggestion ==
        "{host: a.test, methods: [GET], paths: [/x%2a]}");
  CHECK(judge.as<Refusal>("PUT b.test:443 /x").suggestion == "{host: b.test, methods: [PUT]}");
  CHECK(judge.as<Refusal>("GET a.test:443 /postern_placeholder_x").suggestion.empty());

  const Judge learning({.unlisted = Unlisted::learn, .allow = rules, .deny = {rule("d.test")}});
  CHECK(learning("POST a.test:443 /x") == "learned");
  CHECK(learning("GET new.test:8443 /") == "learned");
  CHECK(learning("new.test:22") == "inspect");
  CHECK(learning("GET d.test:443 /") == "denied_by_rule");
}

TEST_CASE("A path matches an allow under every reading") {
  const auto [pattern, path, expected] = GENERATE(table<const char*, const char*, std::string>({
      {"/pub/**", "/pub/a/b", "allowed"},
      {"/pub/**", "/pub/", "allowed"},
      {"/pub/**", "/pub", "not_allowed"},
      {"/pub/**", "/public", "not_allowed"},
      {"/pub/**", "/PUB/a", "not_allowed"},
      {"/pub/**", "/pub/a%2Fb;v=1//c/.d/a...b/100%", "allowed"},
      {"/pub/*", "/pub/a/b", "not_allowed"},
      {"/a/*/c", "/a/b/c", "allowed"},
      {"/a/*/c", "/a/b/b/c", "not_allowed"},
      {"/a/**/c", "/a/c", "allowed"},
      {"/a/**/c", "/a/b/b/c", "allowed"},
      {"/a/**/c", "/a/bc", "not_allowed"},
      {"/**/*.tgz", "/a/b/c.tgz", "allowed"},
      {"/a:b/é", "/a%3Ab/%C3%a9", "allowed"},
      {"/a%2a", "/a*", "allowed"},
      {"/a%2a", "/ab", "not_allowed"},
      {"/@scope/*", "/@scope%2fname", "allowed"},
      {"/@scope%2f*", "/%40scope%2Fname", "allowed"},
      {"/@scope/*", "/@other%2fname", "not_allowed"},
      {"/p/a%2fb/**", "/p/a%2Fb/issues", "allowed"},
      {"/p/a%2fb/**", "/p/a/b/issues", "not_allowed"},
      {"/pub/*", "/pub/a%2fb", "ambiguous_path"},
      {"/pub/*", "/pub/a\\b", "ambiguous_path"},
      {"/pub/**", "/pub%2fa", "ambiguous_path"},
      {"/**/*.png", "/admin;.png", "ambiguous_path"},
      {"/**/*.png", "/admin%00.png", "ambiguous_path"},
      {"/**/*.png", "/admin#.png", "ambiguous_path"},
      {"/a/*/c", "/a//c", "ambiguous_path"},
      {"/a/*/c", "/a/./c", "ambiguous_path"},
      {"/pub/**", "/pub/..", "ambiguous_path"},
      {"/pub/**", "/pub/..%2fadmin", "ambiguous_path"},
      {"/pub/**", "/pub/%2e%2E/admin", "ambiguous_path"},
      {"/pub/**", "/pub/%252e%252e%252fadmin", "ambiguous_path"},
      {"/pub/**", "/pub/%%32%65./admin", "ambiguous_path"},
      {"/pub/**", "/pub/..;x/admin", "ambiguous_path"},
      {"/pub/**", "/pub/..%5cadmin", "ambiguous_path"},
      {"/pub/**", "/pub/..%20/admin", "ambiguous_path"},
      {"/pub/**", "/pub/%c0%ae%c0%ae/admin", "ambiguous_path"},
      {"/pub/**", "/pub/%u002e%u002e/admin", "ambiguous_path"},
      {"/pub/**", "/pub/%U002e%U002e/admin", "ambiguous_path"},
      {"/pub/**", "/pub/%e0%80%ae%e0%80%ae/admin", "ambiguous_path"},
      {"/pub/**", "/pub/a%e0%81%9cb", "ambiguous_path"},
      {"/**", "*", "ambiguous_path"},
      {"/@scope", "/@scope", "allowed"},
      {"/pub/**", "/pub/../admin/%2e%2e/pub/x", "ambiguous_path"},
      {"/@scope/**", "/@scope%2f..%2fother", "ambiguous_path"},
  }));
  CAPTURE(pattern, path);
  const Rule allow = rule("a.test", {}, {pattern});
  const auto request = fmt::format("GET a.test:443 {}", path);
  CHECK(Judge({.allow = {allow}})(request) == expected);
  CHECK(allows(allow, attempt(request)) == (expected == "allowed"));
}

TEST_CASE("A path matches a deny under any reading") {
  const Judge judge({.allow = {rule("a.test")},
                     .deny = {rule("a.test", {"GET"}, {"/admin", "/keys/**", "/p/a%2fb", "/d/"})}});
  for (const auto* path :
       {"/admin", "/ADMIN", "/admin/", "//admin", "/./admin", "/admin/.", "/%61dmin", "/%2561dmin",
        "/admin;x", "/;x/admin", "/admin%00x", "/admin%3fx", "/%5cadmin", "/%2fadmin%2f", "/keys",
        "/Keys%2f1", "/p/a/b", "/d"}) {
    CAPTURE(path);
    CHECK(judge(fmt::format("GET a.test:443 {}", path)) == "denied_by_rule");
  }
  CHECK(judge("GET a.test:443 /x/../admin") == "ambiguous_path");
  for (const auto* path : {"/", "/administrator", "/x/admin", "/keysmith", "/@scope%2fname"}) {
    CAPTURE(path);
    CHECK(judge(fmt::format("GET a.test:443 {}", path)) == "allowed");
  }
  // No path rule applies to this method.
  CHECK(judge("PUT a.test:443 /x/../admin") == "allowed");
}

TEST_CASE("Only a rule selects a tunnel, and request rules and credentials undo it") {
  const Judge judge(
      {.allow = {tunnel("*.test", Protocol::tls), rule("plain.test"), rule("both.test"),
                 tunnel("both.test", Protocol::tls), rule("*.wide.test"),
                 tunnel("pin.wide.test", Protocol::tls), tunnel("db.test:5432", Protocol::tcp)},
       .deny = {rule("ruled.test", {}, {"/admin"})}},
      {{.name = "key", .hosts = {rule("keyed.test")}}});
  CHECK(judge("x.test:443") == "tls");
  CHECK(judge("both.test:443") == "tls");
  CHECK(judge("pin.wide.test:443") == "tls");
  CHECK(judge("db.test:5432") == "tcp");
  for (const auto* host :
       {"plain.test:443", "x.wide.test:443", "ruled.test:443", "keyed.test:443", "db.test:22"}) {
    CAPTURE(host);
    CHECK(judge(host) == "inspect");
  }
  CHECK(judge("GET ruled.test:443 /") == "allowed");
}

TEST_CASE("Naming a credential allows no host") {
  const Judge judge({.unlisted = closed}, {{.name = "key", .hosts = {rule("a.test")}}});
  CHECK(judge("a.test:443") == "not_allowed");
}

TEST_CASE("Answers about an unlisted host") {
  Judge judge({});
  const auto ask = judge.as<Ask>("POST a.test:443 /x");
  CHECK(describe(ask.proposal) == "a.test:443");
  CHECK(judge.as<Ask>("GET a.test:443 /y").proposal == ask.proposal);

  SECTION("once") {
    CHECK(judge("POST a.test:443 /x", Consent::once) == "approved");
    CHECK(judge("POST a.test:443 /x") == "ask");
  }
  SECTION("session") {
    judge.answers.approve(ask, false);
    judge.answers.forget_saved();
    CHECK(judge("PUT a.test:443 /z") == "approved");
    CHECK(judge("a.test:443") == "inspect");
    CHECK(judge("PUT a.test:80 /z") == "ask");
  }
  SECTION("read-only, and then a no to more") {
    CHECK(describe(judge.answers.approve(ask, true)) == "{host: a.test:443, methods: [GET, HEAD]}");
    judge.answers.deny(judge.as<Ask>("POST a.test:443 /x"));
    CHECK(judge("a.test:443") == "inspect");
    CHECK(judge("HEAD a.test:443 /") == "approved");
    CHECK(judge("POST a.test:443 /x") == "prompt_denied");
  }
  SECTION("deny outlasts what another session saves") {
    judge.answers.deny(ask);
    judge.answers.add_saved(ask.proposal);
    CHECK(judge("a.test:443") == "prompt_denied");
    CHECK(judge("GET a.test:443 /", Consent::once) == "prompt_denied");
  }
  SECTION("saved and forgotten") {
    judge.answers.add_saved(ask.proposal);
    CHECK(judge("GET a.test:443 /") == "approved");
    judge.answers.forget_saved();
    CHECK(judge("GET a.test:443 /") == "ask");
  }
}

TEST_CASE("Under an ask rule an answer covers only what was shown") {
  Judge judge({.allow = {rule("a.test"), tunnel("db.test:5432", Protocol::tcp)},
               .ask = {rule("a.test", {"DELETE", "PUT"}), rule("db.test")}});
  const auto ask = judge.as<Ask>("DELETE a.test:443 /x/*");
  CHECK(describe(ask.proposal) == "{host: a.test:443, methods: [DELETE], paths: [/x/%2a]}");
  judge.answers.add_saved(ask.proposal);
  judge.answers.approve({rule("a.test:443"), ""}, false);
  CHECK(judge("DELETE a.test:443 /x/*") == "ask");
  judge.answers.approve(ask, false);
  CHECK(judge("DELETE a.test:443 /x/*") == "approved");
  CHECK(judge("DELETE a.test:443 /x/1") == "ask");
  judge.answers.deny(judge.as<Ask>("PUT a.test:443 /x/*"));
  CHECK(judge("PUT a.test:443 /x/*") == "prompt_denied");
  CHECK(judge("GET a.test:443 /x/*") == "allowed");

  const auto connection = judge.as<Ask>("db.test:5432");
  CHECK(describe(connection.proposal) == "{host: db.test:5432, protocol: tcp}");
  judge.answers.approve(connection, true);
  CHECK(judge("db.test:5432") == "ask");
  judge.answers.approve(connection, false);
  CHECK(judge("db.test:5432") == "tcp");
}

TEST_CASE("No answer and no learning opens a non-public literal") {
  for (const auto mode : {Unlisted::ask, Unlisted::learn}) {
    Judge judge({.unlisted = mode, .ask = {rule("10.0.0.2")}});
    judge.answers.add_saved(rule("10.0.0.1:80"));
    CHECK(judge("10.0.0.1:80") == "private_address");
    CHECK(judge("GET 10.0.0.1:80 /", Consent::once) == "private_address");
    CHECK(judge("GET 10.0.0.2:80 /", Consent::once) == "private_address");
    CHECK(judge("8.8.8.8:80") == "inspect");
  }
}

TEST_CASE("A path whose readings are too many, or too long together, matches nothing") {
  const auto encoded = [](int times) {
    std::string text = "/%";
    while (--times > 0) text += "25";
    return text + "41";
  };
  CHECK_FALSE(PathReadings(encoded(8)).is_unreadable());
  CHECK(PathReadings(encoded(60)).is_unreadable());
  CHECK(PathReadings("/" + std::string(60'000, 'a') + encoded(8)).is_unreadable());
}

TEST_CASE("Odd patterns and paths are matched and written as they stand") {
  CHECK(PathReadings("/a?b").could_match(Texts{"/a"}));
  CHECK_FALSE(PathReadings("/a").could_match(Texts{"*"}));
  CHECK(exact_path_pattern("/a%20b%7F") == "/a%20b%7f");
  CHECK(describe(rule("a.test", {""})) == R"({host: a.test, methods: [""]})");
  CHECK(describe(rule("-a.test")) == R"({host: "-a.test"})");
  CHECK(describe(rule("null")) == R"({host: "null"})");
  CHECK(allows_websocket(rule("a.test", {"GET", "PATCH"})));
  CHECK_FALSE(from_json<ParentProxy>(json::value(1)).has_value());

  Rule below_an_address = rule("127.0.0.1");
  below_an_address.host.wildcard = true;
  CHECK_FALSE(allows_destination(below_an_address, attempt("a.test:80").destination));
}

TEST_CASE("A suggestion repeats nothing of a request that no rule should hold") {
  const Judge judge({.allow = {rule("a.test", {"GET"}, {"/pub/**"})}});
  CHECK(judge.as<Refusal>("PUT a.test:443 /a/../b").suggestion.empty());
  CHECK(judge.as<Refusal>(std::string(300, 'A') + " a.test:443 /").suggestion.empty());
}

TEST_CASE("A `tls` rule that also limits methods is judged by them") {
  Rule limited = tunnel("a.test", Protocol::tls);
  limited.methods = {"GET"};
  CHECK(Judge({.allow = {limited}})("PUT a.test:443 /") == "not_allowed");
}

TEST_CASE("Learning does not widen a rule for a non-public literal") {
  const Judge judge({.unlisted = Unlisted::learn, .allow = {rule("10.0.0.1", {"GET"})}});
  CHECK(judge("GET 10.0.0.1:80 /") == "allowed");
  CHECK(judge("PUT 10.0.0.1:80 /") == "not_allowed");
}

TEST_CASE("An ask rule alone can name a tunnel, and asks about no ambiguous path") {
  const Judge judge({.ask = {tunnel("db.test:5432", Protocol::tcp), rule("a.test")}});
  CHECK(judge.as<Ask>("db.test:5432").proposal.protocol == Protocol::tcp);
  CHECK(judge("GET a.test:443 /a/../b") == "ambiguous_path");
}

TEST_CASE("A yes to an unlisted host counts only while the policy would ask") {
  for (const auto& [mode, expected] :
       {std::pair(Unlisted::ask, "approved"), std::pair(closed, "not_allowed"),
        std::pair(Unlisted::learn, "learned")}) {
    Judge judge({.unlisted = mode});
    judge.answers.add_saved(rule("a.test:443"));
    judge.answers.approve({rule("b.test:443"), ""}, false);
    CHECK(judge("GET a.test:443 /") == expected);
    CHECK(judge("GET b.test:443 /") == expected);
  }
}

TEST_CASE("Under an ask rule, a yes to a GET is no yes to its body") {
  Judge judge({.ask = {rule("a.test")}});
  auto upload = attempt("GET a.test:443 /x");
  judge.answers.approve(judge.as<Ask>(upload), false);
  upload.body = true;
  const auto ask = judge.as<Ask>(upload);
  CHECK(describe(ask.proposal) == "{host: a.test:443, methods: [GET], paths: [/x], body: true}");
  judge.answers.approve(ask, true);
  CHECK(judge(upload) == "ask");
  judge.answers.approve(ask, false);
  CHECK(judge(upload) == "approved");
}

TEST_CASE("A saved read-only answer outlasts a no to more") {
  Judge judge({});
  judge.answers.add_saved(rule("a.test:443", {"GET", "HEAD"}));
  const auto ask = judge.as<Ask>("PUT a.test:443 /");
  judge.answers.deny(ask);
  judge.answers.deny(ask);
  CHECK(judge("GET a.test:443 /") == "approved");
  CHECK(judge("PUT a.test:443 /") == "prompt_denied");
}

TEST_CASE("A request is asked about if its own method or its override is") {
  auto overridden = attempt("POST a.test:443 /x");
  overridden.method_overrides = {"GET"};
  CHECK(describe(Judge({}).as<Ask>(overridden).proposal) == "a.test:443");
  for (const Texts& asked : {Texts{"POST"}, Texts{"POST", "GET"}}) {
    const Judge judge({.allow = {rule("a.test")}, .ask = {rule("a.test", asked)}});
    CHECK(judge.as<Ask>(overridden).proposal.methods == Texts{"POST"});
  }
}

}  // namespace
}  // namespace postern
