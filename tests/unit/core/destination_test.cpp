// Host names, addresses, ranges and destinations. These are values only: nothing is dialled.
#include "proxy/core/names/destination.hpp"

#include <tuple>
#include <utility>
#include <vector>

#include "catch.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

using namespace std::string_literals;

template <class Value>
void check_spellings(const std::vector<std::pair<std::string, std::string>>& rows) {
  for (const auto& [text, spelling] : rows) {
    const auto value = Value::parse(text);
    CHECK((value ? value->to_string() : value.error().message) == spelling);
  }
}

template <class Value>
void check_refused(const std::vector<std::string>& texts) {
  for (const auto& text : texts) {
    INFO(printable(text));
    CHECK_FALSE(Value::parse(text));
  }
}

TEST_CASE("a host name has one form") {
  check_spellings<Hostname>({
      {"BAD.test.", "bad.test"},
      {"localhost", "localhost"},
      {"_srv.a-b.1.test", "_srv.a-b.1.test"},
      {"r3---sn-a.test", "r3---sn-a.test"},
      {"1.2.3.4.test", "1.2.3.4.test"},
      {"a.0xg", "a.0xg"},
      {"Bücher.test", "xn--bcher-kva.test"},
      {"bu\u0308cher.test.", "xn--bcher-kva.test"},
      {"XN--BCHER-KVA.test", "xn--bcher-kva.test"},
      {"faß.test", "xn--fa-hia.test"},
      {"ｂａｄ。test", "bad.test"},
      {"b\u00adad.test", "bad.test"},
  });
}

TEST_CASE("what is not a host name is refused") {
  check_refused<Hostname>({"",
                           ".",
                           ".a.test",
                           "a..test",
                           "a.test..",
                           " a.test",
                           "a.test\n",
                           "bad.test\0.ok.test"s,
                           "bü.test\0.ok.test"s,
                           "*.a.test",
                           "a.test/",
                           "a.test:80",
                           "u@a.test",
                           "a%2etest",
                           "a\\.test",
                           "\xff.test",
                           "\u00ad",
                           "bad.test／.ok.test",
                           "bü.test/.ok.test",
                           "bü cher.test",
                           "*.bü.test"});
}

TEST_CASE("host names and labels are bounded") {
  const std::string label(63, 'a');
  const auto longest = join({label, label, label, label.substr(2)}, ".");
  check_spellings<Hostname>({{longest + ".", longest}});
  check_refused<Hostname>({longest + "a", label + "a.test", "ü" + std::string(5000, 'a')});
}

TEST_CASE("an odd spelling of an address is neither an address nor a name") {
  check_refused<Host>({"2130706433",
                       "0x7f000001",
                       "0X7F.1",
                       "0x",
                       "017700000001",
                       "0177.0.0.1",
                       "127.0.0.01",
                       "127.1",
                       "127.0.1",
                       "127.0.0.1.",
                       "127.0.0.256",
                       "1.2.3.4.5",
                       "a.1",
                       "１２７.０.０.１",
                       "127。0。0。1",
                       "127.0.0.1 ",
                       "127.0.0.1\0"s,
                       "[127.0.0.1]",
                       "::1%lo",
                       "[::1",
                       "::1]",
                       "[[::1]]",
                       ":::1",
                       "::ffff:127.1",
                       "::ffff:0177.0.0.1"});
}

TEST_CASE("an address has one form") {
  check_spellings<Host>({
      {"127.0.0.1", "127.0.0.1"},
      {"::ffff:127.0.0.1", "127.0.0.1"},
      {"[::FFFF:7f00:1]", "127.0.0.1"},
      {"0:0:0:0:0:0:0:1", "::1"},
      {"[2001:DB8:0::00a]", "2001:db8::a"},
  });
  CHECK(IpAddress::parse("192.0.2.1")->v4() == 0xc0000201);
  CHECK_FALSE(IpAddress::parse("::192.0.2.1")->is_v4());
}

TEST_CASE("a destination is a host and a port") {
  check_spellings<Destination>({
      {"A.test.:443", "a.test:443"},
      {"[::1]:65535", "[::1]:65535"},
      {"[::ffff:127.0.0.1]:080", "127.0.0.1:80"},
      {"a.test", "'a.test' has no port"},
      {"::1:80", "'::1:80' has too many colons; an IPv6 address goes in brackets"},
      {"a.test:\x1b", "'\\x1b' is not a port from 1 to 65535"},
  });
  check_refused<Authority>({"", ":80", "a.test:", "a.test:0", "a.test:65536", "a.test:65616",
                            "a.test:-1", "a.test:+80", "a.test:0x50", "a.test: 80", "a.test:80:80",
                            "::1", "[::1", "[::1]80", "[::1]x:80", "[a.test]:80", "[]:80"});
  CHECK_FALSE(Authority::parse("[::1]").value().port);
}

TEST_CASE("an endpoint is an address and a port") {
  check_spellings<Endpoint>({{"127.0.0.1:0", "127.0.0.1:0"}, {"[0::1]:8080", "[::1]:8080"}});
  check_refused<Endpoint>(
      {"", "8080", ":8080", "127.0.0.1", "localhost:80", "::1:80", "[127.0.0.1]:80", "[::1]"});
}

TEST_CASE("a range is an address and a length") {
  check_spellings<Cidr>({
      {"192.0.2.1", "192.0.2.1/32"},
      {"0.0.0.0/0", "0.0.0.0/0"},
      {"FD00::/8", "fd00::/8"},
      {"::ffff:10.0.0.0/104", "10.0.0.0/8"},
      {"10.0.0.1/8",
       "'10.0.0.1/8' has bits set past its length; write 10.0.0.0/8 for the range or "
       "10.0.0.1 for the address"},
  });
  check_refused<Cidr>({"10.0.0.0/", "10.0.0.0/33", "::/129", "10.0.0.0/-8", "10/8", "10.0.0.0/8/8",
                       "10.0.0.0/4294967208", "::ffff:10.0.0.0/8"});
}

TEST_CASE("a range holds just what its bits say") {
  for (const auto& [outer, inner, holds] : std::vector<std::tuple<std::string, std::string, bool>>{
           {"100.64.0.0/10", "100.63.255.255", false},
           {"100.64.0.0/10", "100.64.0.0", true},
           {"100.64.0.0/10", "::ffff:100.127.255.255", true},
           {"100.64.0.0/10", "100.128.0.0", false},
           {"10.0.0.0/8", "10.1.0.0/16", true},
           {"10.0.0.0/16", "10.0.0.0/8", false},
           {"fc00::/7", "fdff::1", true},
           {"fc00::/7", "fe00::", false},
           {"::/0", "192.0.2.1", false},
           {"0.0.0.0/0", "::1", false},
       }) {
    INFO(outer << " and " << inner);
    CHECK(Cidr::parse(outer).value().contains(Cidr::parse(inner).value()) == holds);
  }
}

}  // namespace
}  // namespace postern
