#include "app/config/config.hpp"

#include "catch.hpp"

namespace postern {
namespace {

Config example_config() {
  constexpr std::string_view text = R"(
policy: {allow: a.test, ask: b.test, deny: c.test, unlisted: learn}
credentials:
  key: {hosts: a.test, env: KEY, source: {type: file, path: keys/key}}
  tool: {hosts: a.test, env: TOOL, source: {type: command, argv: [./mint, "", ../x, plain]}}
  variable: {hosts: a.test, env: VARIABLE, source: {type: env, name: REAL}}
network: {grantable: 10.2.0.0/16, dns: 127.0.0.1, ca_file: roots.pem}
ca: {certificate: ca.pem, key: /absent/ca.key}
)";
  const auto read = [](const std::filesystem::path& /*path*/) -> Result<std::string> {
    return "note\n-----BEGIN CERTIFICATE-----\nAA==\n-----END CERTIFICATE-----";
  };
  return parse_config(text, "/absent/etc/config.yaml", {}, read).value();
}

TEST_CASE("The config lists what a sandbox must not read or change") {
  using Paths = std::vector<std::filesystem::path>;
  const Config config = example_config();
  CHECK(config.secret_files == Paths{"/absent/etc/keys/key", "/absent/ca.key"});
  CHECK(config.trusted_files ==
        Paths{"/absent/etc/mint", "/absent/etc/roots.pem", "/absent/etc/ca.pem"});
  CHECK(config.secret_variables == std::vector<std::string>{"REAL"});
  CHECK(config.credentials.at("tool").source.lists.at("argv") ==
        std::vector<std::string>{"/absent/etc/mint", "", "/absent/x", "plain"});
  CHECK(config.network.dns.at(0).to_string() == "127.0.0.1:53");
  CHECK(config.network.extra_roots_pem.starts_with("-----BEGIN"));
}

TEST_CASE("A session's policy replaces the config's but keeps its ask and deny rules") {
  const auto policy = parse_policy(
      R"({"allow": ["10.2.0.1:80", {"host": "d.test", "addresses": "10.2.1.0/24"}],
          "deny": ["e.test"], "credentials": ["key"]})",
      "own.json", example_config());
  REQUIRE(policy);
  CHECK(policy->unlisted == Unlisted::ask);
  CHECK(policy->allow.size() == 2);
  CHECK(describe(policy->ask.at(0)) == "b.test");
  CHECK(policy->deny.at(0).source == "own.json:2");
  CHECK(describe(policy->deny.at(1)) == "c.test");
}

TEST_CASE("A session's policy cannot go beyond the config") {
  const auto [text, cause] = GENERATE(table<const char*, const char*>({
      {"allow: 127.0.0.1:80", "network.grantable"},
      {"allow: {host: a.test, addresses: 10.0.0.0/8}", "network.grantable"},
      {"credentials: [other]", "no credential 'other'"},
      {"credentials: {own: {hosts: a.test}}", "only names credentials"},
      {"network: {private: 10.0.0.0/8}", "unknown key 'network'"},
      {"policy: {allow: a.test}", "only what stands under"},
  }));
  const auto policy = parse_policy(text, "own.yaml", example_config());
  REQUIRE_FALSE(policy);
  CAPTURE(text, policy.error().message);
  CHECK(policy.error().message.starts_with("own.yaml:1: "));
  CHECK(policy.error().message.contains(cause));
}

TEST_CASE("Durations") {
  CHECK(parse_duration("1h30m").value().count() == 5'400'000);
  CHECK(parse_duration("0.25 s").value().count() == 250);
  for (const auto* text : {"", "30", "s", "-1s", "0s", "1e3s", "infs", "2 weeks", "9999d"}) {
    CAPTURE(text);
    CHECK_FALSE(parse_duration(text));
  }
}

}  // namespace
}  // namespace postern
