#include "proxy/policy/policy.hpp"

#include <algorithm>

#include "catch.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/address_guard.hpp"
#include "proxy/policy/warnings.hpp"

namespace postern {
namespace {

using Texts = std::vector<std::string>;

Rule rule(std::string_view host, Texts methods = {}, Texts paths = {}) {
  return {.host = HostPattern::parse(host).value(),
          .methods = std::move(methods),
          .paths = std::move(paths)};
}

Rule tunnel(std::string_view host, Protocol protocol) {
  return {.host = HostPattern::parse(host).value(), .protocol = protocol};
}

Rule opening(Rule base, std::string_view range) {
  base.addresses.push_back(Cidr::parse(range).value());
  return base;
}

// `HOST:PORT` for a connection, or `METHOD HOST:PORT PATH`.
Attempt attempt(std::string_view text) {
  const auto words = split(text, ' ');
  if (words.size() == 1) return {Destination::parse(text).value()};
  return {Destination::parse(words[1]).value(), std::string(words[0]), std::string(words[2])};
}

struct Judge {
  explicit Judge(PolicySettings settings, const std::vector<CredentialScope>& credentials = {})
      : policy(std::move(settings), credentials) {}

  template <class Kind>
  Kind as(std::string_view text, Consent consent = Consent::none) const {
    return std::get<Kind>(policy.decide(attempt(text), answers, consent));
  }

  // A reason code, `ask`, `inspect`, or a tunnel's protocol.
  std::string operator()(std::string_view text, Consent consent = Consent::none) const {
    const auto decision = policy.decide(attempt(text), answers, consent);
    if (const auto* no = std::get_if<Refusal>(&decision)) return std::string(code_of(no->reason));
    if (const auto* yes = std::get_if<Grant>(&decision)) {
      return std::string(yes->protocol() == Protocol::http ? code_of(yes->reason())
                                                           : name_of(yes->protocol()));
    }
    return std::holds_alternative<Ask>(decision) ? "ask" : "inspect";
  }

  Policy policy;
  Answers answers;
};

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

IpAddress ip(std::string_view text) {
  return IpAddress::parse(text).value();
}

TEST_CASE("Addresses are classified in binary") {
  for (const auto address : split(
           "0.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.9.0.1 168.63.129.16 169.254.0.1 "
           "172.16.0.0 172.31.255.255 192.0.0.8 192.0.2.1 192.168.0.1 198.18.0.0 198.19.255.255 "
           "224.0.0.1 255.255.255.255 :: ::1 ::8.8.8.8 ::ffff:10.0.0.1 ::ffff:0:a00:1 "
           "64:ff9b::7f00:1 64:ff9b:1::808:808 100::1 2001::1 2001:db8::1 2002:a00:1::1 fc00::1 "
           "fe80::1 fec0::1 ff02::1",
           ' ')) {
    CAPTURE(address);
    CHECK(non_public_kind(ip(address)).has_value());
  }
  for (const auto address : split("8.8.8.8 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 "
                                  "198.17.255.255 198.20.0.0 223.255.255.255 ::ffff:8.8.8.8 "
                                  "64:ff9b::808:808 2002:808:808::1 2001:4860::1 2606:4700::1",
                                  ' ')) {
    CAPTURE(address);
    CHECK_FALSE(non_public_kind(ip(address)).has_value());
  }
}

TEST_CASE("What opens a non-public address") {
  const Judge judge({.allow = {rule("a.test"), opening(rule("a.test", {"PUT"}), "10.2.0.0/16"),
                               rule("10.3.0.1:81"), opening(rule("self.test:3128"), "0.0.0.0/0")}});
  const std::vector ranges{Cidr::parse("10.8.0.0/24").value(), Cidr::parse("9.9.9.0/24").value()};
  const std::vector own{ip("8.8.4.4"), ip("9.9.9.9")};
  const std::vector sockets{Endpoint::parse("[::]:3128").value()};
  const auto opens = [&](std::string_view request, std::string_view address) {
    return check_address(judge.as<Grant>(request, Consent::once), ip(address),
                         {ranges, own, sockets})
        .has_value();
  };
  CHECK(opens("GET a.test:443 /", "8.8.8.8"));
  CHECK(opens("GET a.test:443 /", "10.8.0.5"));
  CHECK(opens("GET answered.test:443 /", "10.8.0.5"));
  CHECK(opens("PUT a.test:443 /", "10.2.0.1"));
  CHECK(opens("GET 10.3.0.1:81 /", "10.3.0.1"));
  CHECK(opens("GET self.test:3128 /", "10.0.0.1"));
  CHECK_FALSE(opens("GET a.test:443 /", "10.2.0.1"));
  CHECK_FALSE(opens("GET a.test:443 /", "10.3.0.1"));
  CHECK_FALSE(opens("GET a.test:443 /", "8.8.4.4"));
  CHECK_FALSE(opens("GET a.test:443 /", "64:ff9b::808:404"));
  CHECK_FALSE(opens("GET 9.9.9.9:443 /", "9.9.9.9"));
  for (const auto* address : {"127.0.0.1", "127.5.5.5", "0.0.0.0", "8.8.4.4"}) {
    CAPTURE(address);
    CHECK_FALSE(opens("GET self.test:3128 /", address));
  }
}

// `network.grantable` can't know the host's addresses when it judges a session's literal.
TEST_CASE("A rule for this host's public address does not open it without `addresses`") {
  const Judge judge({.allow = {rule("9.9.9.9:81"), opening(rule("9.9.9.9:82"), "9.9.9.9")}});
  const std::vector own{ip("9.9.9.9")};
  const auto plain = judge.as<Grant>("GET 9.9.9.9:81 /");
  CHECK(check_address(plain, own.front(), {}).has_value());
  const auto refused = check_address(plain, own.front(), {{}, own, {}});
  REQUIRE_FALSE(refused.has_value());
  CHECK(refused.error().suggestion.starts_with("{host: 9.9.9.9:81, addresses: [9.9.9.9"));
  const auto opened = judge.as<Grant>("GET 9.9.9.9:82 /");
  CHECK(check_address(opened, own.front(), {{}, own, {}}).has_value());
}

TEST_CASE("A closed range is opened only as a non-public one is") {
  const Judge judge(
      {.allow = {rule("a.test"), rule("9.9.9.9"), opening(rule("b.test"), "9.9.9.9")}});
  const std::vector closed{Cidr::parse("9.9.9.0/24").value()};
  const AddressContext context{.closed_ranges = closed};
  const auto named = judge.as<Grant>("GET a.test:443 /");
  CHECK(check_address(named, ip("9.9.8.9"), context).has_value());
  for (const auto* address : {"9.9.9.9", "64:ff9b::9.9.9.9"}) {
    const auto refused = check_address(named, ip(address), context);
    REQUIRE_FALSE(refused.has_value());
    CHECK(refused.error().detail.contains("network.closed"));
  }
  CHECK_FALSE(
      check_address(judge.as<Grant>("GET 9.9.9.9:443 /"), ip("9.9.9.9"), context).has_value());
  CHECK(check_address(judge.as<Grant>("GET b.test:443 /"), ip("9.9.9.9"), context).has_value());
  CHECK(check_address(named, ip("9.9.9.9"), {closed, {}, {}, closed}).has_value());
}

TEST_CASE("Warnings name the rules that have no effect") {
  const auto warnings = [](const PolicySettings& settings) {
    return join(policy_warnings(settings, {}), "\n");
  };
  const Rule narrow = rule("x.a.test", {"GET"}, {"/pub/a/*"});
  for (const Rule& broad : {rule("x.a.test"), rule("*.a.test"), rule("x.a.test:443"),
                            rule("x.a.test", {"GET"}, {"/pub/**"})}) {
    CAPTURE(describe(broad));
    CHECK(warnings({.allow = {broad, narrow}}).contains("limits nothing"));
  }
  for (const Rule& other :
       {rule("a.test"), rule("x.a.test:81"), rule("x.a.test", {"PUT"}), narrow}) {
    CAPTURE(describe(other));
    CHECK(warnings({.allow = {other, narrow}}).empty());
  }
  CHECK(warnings({.allow = {narrow}, .deny = {rule("*.a.test")}}).contains("allows nothing"));
  CHECK(
      warnings({.allow = {rule("*.a.test")}, .deny = {rule("a.test"), rule("x.a.test")}}).empty());
  CHECK(warnings({.allow = {tunnel("x.a.test", Protocol::tls)}, .deny = {narrow}})
            .contains("is inspected"));
  CHECK(warnings({.allow = {rule("*.github.io")}}).contains("anyone can"));
}

}  // namespace
}  // namespace postern
