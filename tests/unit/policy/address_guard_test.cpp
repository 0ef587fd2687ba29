#include "proxy/policy/address_guard.hpp"

#include "catch.hpp"
#include "policy/judge.hpp"

namespace postern {
namespace {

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

TEST_CASE("No refusal suggests opening a link-local or a metadata address") {
  const auto suggestion_for = [](std::string_view address) {
    return closed_address_refusal(attempt("a.test:80").destination, Protocol::http, ip(address),
                                  non_public_kind(ip(address)).value())
        .suggestion;
  };
  CHECK(suggestion_for("10.0.0.1").contains("addresses"));
  CHECK(suggestion_for("169.254.0.1").empty());
  CHECK(suggestion_for("100.100.100.200").empty());
}

TEST_CASE("A socket of Postern's closes its own address, however that is spelled, and no other") {
  const Judge judge(
      {.allow = {opening(opening(rule("a.test:3128"), "0.0.0.0/0"), "64:ff9b::/96")}});
  const std::vector sockets{Endpoint::parse("127.0.0.1:3128").value()};
  const auto opens = [&](std::string_view address) {
    return check_address(judge.as<Grant>("GET a.test:3128 /"), ip(address), {{}, {}, sockets})
        .has_value();
  };
  CHECK(opens("127.0.0.2"));
  CHECK(opens("64:ff9b::127.0.0.2"));
  CHECK_FALSE(opens("64:ff9b::127.0.0.1"));
}

}  // namespace
}  // namespace postern
