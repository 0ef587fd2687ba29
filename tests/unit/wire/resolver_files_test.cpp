#include "proxy/wire/resolver_files.hpp"

#include "catch.hpp"

namespace postern {

TEST_CASE("resolv.conf gives its name servers") {
  const auto files = ResolverFiles::parse(
      "# nameserver 192.0.2.9\nsearch example.test\nnameserver\t192.0.2.1 ; first\r\n"
      "nameserver nonsense\nnameserver\n nameserver fe80::1%eth0",
      "");
  CHECK(files.servers == std::vector<std::string>{"192.0.2.1", "fe80::1%eth0"});
}

TEST_CASE("the hosts file gives every address of a whole name") {
  const auto files = ResolverFiles::parse(
      "",
      "192.0.2.1\tAPI.test alias # other.test \xff\n2001:db8::1 x api.test\r\nnonsense api.test\n"
      "192.0.2.2 my.api.test api.test.example api.test\xff api.test\x7f\n192.0.2.1 api.test");
  const auto addresses_of = [&](std::string_view name) {
    std::string text;
    for (const auto& address : files.addresses_of(name)) text += address.to_string() + " ";
    return text;
  };
  CHECK(addresses_of("api.test") == "192.0.2.1 2001:db8::1 ");
  CHECK(addresses_of("alias") == "192.0.2.1 ");
  CHECK(addresses_of("other.test").empty());
  CHECK(addresses_of("test").empty());
  CHECK(files.hosts.find_first_of("\x7f\xff") == std::string::npos);
}

TEST_CASE("the last line that names search domains counts") {
  const auto search = [](std::string_view text) {
    const auto files = ResolverFiles::parse(text, "");
    std::string domains;
    for (const auto& domain : files.search) domains += domain.to_string() + " ";
    return domains;
  };
  CHECK(search("domain a.test\nsearch B.test. c.test b.test 1.2.3.4 # d.test") == "b.test c.test ");
  CHECK(search("search b.test\ndomain a.test c.test\nsearch") == "a.test ");
  CHECK(search("search b.test\nsearch .").empty());
}

}  // namespace postern
