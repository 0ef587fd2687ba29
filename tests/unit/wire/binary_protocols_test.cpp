// SOCKS5, the TLS ClientHello, DNS and the hello of postern-guest.
#include <utility>
#include <vector>

#include "catch.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/wire/byte_reader.hpp"
#include "proxy/wire/client_hello.hpp"
#include "proxy/wire/dns.hpp"
#include "proxy/wire/guest_protocol.hpp"
#include "wire/socks5_dialogue.hpp"

namespace postern {
namespace {

using namespace std::string_literals;
using Pairs = std::vector<std::pair<std::string, std::string>>;

std::string u16(std::size_t value) {
  std::string out;
  append_number(static_cast<std::uint32_t>(value), 2, out);
  return out;
}

std::string counted(std::size_t width, std::string_view bytes) {
  std::string out;
  append_number(static_cast<std::uint32_t>(bytes.size()), width, out);
  return out.append(bytes);
}

std::string socks_name(const std::string& name) {
  return "\3" + counted(1, name) + u16(443);
}

std::string socks_connect(const std::string& address) {
  return "\5\1\0\5\1\0"s + address;
}

TEST_CASE("SOCKS5 gives the destination in its one form, and keeps early data") {
  for (const auto& [address, destination] : Pairs{
           {socks_name("OK.test."), "ok.test:443"},
           {socks_name("127.0.0.1"), "127.0.0.1:443"},
           {socks_name("::1"), "[::1]:443"},
           {"\1\x7f\0\0\2\xff\xff"s, "127.0.0.2:65535"},
           {"\4" + std::string(15, '\0') + "\1\0\x50"s, "[::1]:80"},
           {"\4" + std::string(10, '\0') + "\xff\xff\x7f\0\0\1\0\x50"s, "127.0.0.1:80"},
       }) {
    const auto dialogue = speak_socks5(socks_connect(address) + "early");
    CHECK(dialogue.destination.value().to_string() == destination);
    CHECK(to_hex(dialogue.replies) == "0500");
    CHECK(dialogue.rest == "early");
  }
}

TEST_CASE("SOCKS5 refuses with the code that fits") {
  const std::string failure = "050005010001000000000000";
  for (const auto& [input, replies] : Pairs{
           {"\4\1", "05ff"},
           {"\5\0"s, "05ff"},
           {"\5\1\1", "05ff"},
           {"\5\1\2\5\1", "05020101"},
           {"\5\1\0\4"s, failure},
           {"\5\1\0\5\2\0"s + socks_name("ok.test"), "050005070001000000000000"},
           {"\5\1\0\5\3\0"s + socks_name("ok.test"), "050005070001000000000000"},
           {socks_connect("\2"), "050005080001000000000000"},
           {socks_connect(socks_name("bad.test\0.ok.test"s)), failure},
           {socks_connect(socks_name("bad.test\r\n.ok.test")), failure},
           {socks_connect(socks_name("bad.test/.ok.test")), failure},
           {socks_connect(socks_name("0x7f.1")), failure},
           {socks_connect(socks_name("")), failure},
           {socks_connect("\1\x7f\0\0\1\0\0"s), failure},
       }) {
    INFO(to_hex(input));
    const auto dialogue = speak_socks5(input);
    CHECK_FALSE(dialogue.refusal.empty());
    CHECK(to_hex(dialogue.replies) == replies);
  }
}

TEST_CASE("SOCKS5 with a password lets nothing else past") {
  const Secret password("sesame");
  const auto request = "\5\1\0"s + socks_name("ok.test");
  const auto log_in = [&](std::string_view given) {
    return "\5\2\0\2\1"s + counted(1, "me") + counted(1, given) + request;
  };
  CHECK(speak_socks5(log_in("sesame"), &password).destination);
  for (const auto& [input, replies] : Pairs{
           {log_in("sesam"), "05020101"},
           {log_in("sesame!"), "05020101"},
           {log_in(""), "05020101"},
           {"\5\2\0\2"s + request, "05020101"},
           {"\5\1\0"s + request, "05ff"},
       }) {
    const auto dialogue = speak_socks5(input, &password);
    CHECK_FALSE(dialogue.destination);
    CHECK(to_hex(dialogue.replies) == replies);
  }
  CHECK(speak_socks5("\5\1\2\1\1u\1p" + request).destination);
}

TEST_CASE("the answer to a SOCKS5 CONNECT follows the reason") {
  CHECK(to_hex(socks5_reply(Reason::approved)) == "05000001000000000000");
  CHECK(socks5_reply(Reason::audit_unavailable)[1] == 1);
  CHECK(socks5_reply(Reason::not_allowed)[1] == 2);
  CHECK(socks5_reply(Reason::private_address)[1] == 2);
  CHECK(socks5_reply(Reason::dns_failed)[1] == 4);
  CHECK(socks5_reply(Reason::connect_failed)[1] == 5);
}

std::string extension(std::size_t type, const std::string& data) {
  return u16(type) + counted(2, data);
}

std::string name_entry(const std::string& name) {
  return '\0' + counted(2, name);
}

std::string sni(const std::string& name) {
  return extension(0, counted(2, name_entry(name)));
}

// `tail` follows the compression methods.
std::string hello_ending_in(const std::string& tail) {
  return "\1" + counted(3, "\3\3" + std::string(32, 'r') + "\0\0\2\x13\1\1\0"s + tail);
}

std::string hello_with(const std::string& extensions) {
  return hello_ending_in(counted(2, extensions));
}

std::string records(const std::string& message, std::size_t size = 16'384) {
  std::string out;
  for (std::size_t start = 0; start < message.size(); start += size) {
    out += "\x16\3\1" + counted(2, message.substr(start, size));
  }
  return out;
}

TEST_CASE("a large ClientHello with the name last is reassembled from records and writes") {
  const auto message =
      hello_with(extension(51, std::string(2000, 'k')) + extension(0xfe0d, "grease") +
                 extension(16, counted(2, "\2h2\10http/1.1")) + sni("OK.test"));
  for (const std::size_t record_size : {16'384U, 700U, 5U}) {
    const auto input = records(message, record_size);
    const ClientHello expected{*Host::parse("ok.test"), {"h2", "http/1.1"}, true, input.size()};
    CHECK(parse_client_hello(input + "\x17\3\3 early data").value() == expected);
    for (std::size_t size = 0; size < input.size(); size += 1 + size / 16) {
      if (parse_client_hello(input.substr(0, size)).value()) FAIL_CHECK("whole at " << size);
    }
  }
}

TEST_CASE("a ClientHello may lack a name, or give an address") {
  for (const auto& message : {hello_ending_in(""), hello_with(""), hello_with(extension(23, ""))}) {
    const auto input = records(message, 1);
    CHECK(parse_client_hello(input).value() == ClientHello{.length = input.size()});
  }
  const auto hello = parse_client_hello(records(hello_with(sni("127.0.0.1")))).value().value();
  CHECK(hello.server_name.value().address() != nullptr);
}

TEST_CASE("a ClientHello that two readers could take differently is refused") {
  const auto good = hello_with(sni("ok.test"));
  for (const auto& [what, input] : Pairs{
           {"two name extensions", records(hello_with(sni("ok.test") + sni("bad.test")))},
           {"two names", records(hello_with(extension(
                             0, counted(2, name_entry("a.test") + name_entry("b.test")))))},
           {"another type of name", records(hello_with(extension(0, counted(2, "\1\0\1a"s))))},
           {"bytes after the names",
            records(hello_with(extension(0, counted(2, name_entry("a")) + "x")))},
           {"an empty name", records(hello_with(sni("")))},
           {"a NUL in the name", records(hello_with(sni("bad.test\0.ok.test"s)))},
           {"a Unicode name", records(hello_with(sni("\xef\xbd\x8fk.test")))},
           {"a repeated extension", records(hello_with(extension(23, "") + extension(23, "")))},
           {"an empty ALPN list", records(hello_with(extension(16, u16(0))))},
           {"an ALPN entry cut short", records(hello_with(extension(16, counted(2, "\2h2\7x"))))},
           {"bytes after the ALPN list",
            records(hello_with(extension(16, counted(2, "\2h2") + "x")))},
           {"a session id cut short", records("\1" + counted(3, std::string(34, 'r') + "\7x"))},
           {"an extension cut short", records(hello_with(u16(23) + u16(9)))},
           {"a name after the extensions", records(hello_ending_in(u16(0) + sni("bad.test")))},
           {"a second hello in the record", records(good + hello_with(sni("bad.test")))},
           {"an alert between records",
            records(good.substr(0, 9)) + "\x15\3\1\0\2\1\0"s + records(good.substr(9))},
           {"an empty record", "\x16\3\1\0\0"s + records(good)},
           {"a record that is too long", "\x16\3\1" + u16(16'385)},
           {"a ServerHello", records("\2" + good.substr(1))},
           {"HTTP", "G"},
       }) {
    INFO(what);
    const auto hello = parse_client_hello(input);
    CHECK((!hello && hello.error().reason == Reason::bad_request));
  }
}

TEST_CASE("a ClientHello is bounded in bytes and in records") {
  for (const auto& input :
       {records("\1\xff\xff\xff"), records(hello_with(extension(21, std::string(65'470, 'p')))),
        records(hello_with(extension(21, std::string(600, 'p'))), 1)}) {
    const auto hello = parse_client_hello(input);
    CHECK((!hello && hello.error().reason == Reason::limit_exceeded));
  }
}

std::string dns_header(std::size_t flags = 0x0100, std::size_t questions = 1) {
  return u16(0xbeef) + u16(flags) + u16(questions) + std::string(6, '\0');
}

std::string question(const std::vector<std::string>& labels, std::size_t type = 1) {
  std::string out;
  for (const auto& label : labels) out += counted(1, label);
  return out + '\0' + u16(type) + u16(1);
}

TEST_CASE("an A query is answered with its question as it came") {
  const auto edns = "\0\0\x29\x10\0\0\0\0\0\0\0"s;
  const auto query = parse_dns_query(dns_header() + question({"oK", "Test"}) + edns).value();
  CHECK(query.name.value().to_string() == "ok.test");
  CHECK(to_hex(write_dns_reply(query, DnsStatus::ok, *IpAddress::parse("198.18.0.7"))) ==
        "beef85800001000100000000"
        "026f4b04546573740000010001"
        "c00c000100010000003c0004c6120007");
}

TEST_CASE("other types and failures get no address") {
  const auto address = *IpAddress::parse("198.18.0.7");
  for (const std::size_t type : {28U, 16U, 65U, 255U}) {
    const auto asked = question({"ok", "test"}, type);
    const auto query = parse_dns_query(dns_header() + asked).value();
    CHECK(write_dns_reply(query, query.status, address) == dns_header(0x8580) + asked);
  }
  const auto asked = question({"ok", "test"});
  CHECK(write_dns_reply(parse_dns_query(dns_header() + asked).value(), DnsStatus::server_failure,
                        address) == dns_header(0x8582) + asked);
}

TEST_CASE("a DNS query's status says what is wrong with it") {
  using enum DnsStatus;
  const std::string label(63, 'a');
  const auto good = question({"ok", "test"});
  for (const auto& [message, status] : std::vector<std::pair<std::string, DnsStatus>>{
           {dns_header() + question({label, label, label, label.substr(2)}), ok},
           {dns_header() + question({label, label, label, label.substr(1)}), format_error},
           {dns_header() + question({label + "a"}), format_error},
           {dns_header() + "\xc0\x0c\0\1\0\1"s, format_error},
           {dns_header() + good.substr(0, good.size() - 1), format_error},
           {dns_header(0x0100, 0), format_error},
           {dns_header(0x0100, 2) + good + question({"b"}), format_error},
           {dns_header() + good + std::string(limits::dns_message_bytes, '\0'), format_error},
           {dns_header(0x2800) + good, not_implemented},
           {dns_header() + question({}), no_such_name},
           {dns_header() + question({"bad.ok", "test"}), no_such_name},
           {dns_header() + question({"bad\0"s, "test"}), no_such_name},
           {dns_header() + question({"b\xc3\xbc", "test"}), no_such_name},
           {dns_header() + question({"127", "0", "0", "1"}), no_such_name},
       }) {
    INFO(to_hex(message.substr(0, 40)));
    const auto query = parse_dns_query(message).value();
    CHECK(query.status == status);
    CHECK(query.name.has_value() == (status == ok));
  }
  CHECK_FALSE(parse_dns_query(dns_header().substr(0, 11)));
  CHECK_FALSE(parse_dns_query(dns_header(0x8180) + good));
}

TEST_CASE("only class IN gets an address, and only an IPv4 one") {
  const auto asked = question({"ok", "test"});
  const auto in_chaos = asked.substr(0, asked.size() - 2) + u16(3);
  CHECK(parse_dns_query(dns_header() + in_chaos).value().type == DnsType::other);
  CHECK(write_dns_reply(parse_dns_query(dns_header() + asked).value(), DnsStatus::ok,
                        *IpAddress::parse("::1")) == dns_header(0x8580) + asked);
}

TEST_CASE("the draft that came before ECH counts as ECH") {
  CHECK(parse_client_hello(records(hello_with(extension(0xffce, "x")))).value().value().has_ech);
}

TEST_CASE("a guest's hello has an address only for a captured connection") {
  using namespace guest_protocol;
  CHECK(parse_hello(write_hello({Service::dns})).has_value());
  CHECK_FALSE(parse_hello(write_hello({Service::dns, 1, 0})).has_value());
  CHECK_FALSE(parse_hello(write_hello({Service::proxy, 0, 1})).has_value());
}

}  // namespace
}  // namespace postern
