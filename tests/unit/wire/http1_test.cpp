#include "proxy/wire/http/http1.hpp"

#include <utility>
#include <vector>

#include "catch.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/http/http1_head.hpp"
#include "wire/http1_reading.hpp"

namespace postern {
namespace {

using namespace std::string_literals;
using Kind = Framing::Kind;
using Texts = std::vector<std::string>;
using Pairs = std::vector<std::pair<std::string, std::string>>;

std::string post(const std::string& fields, const std::string& body = "") {
  return "POST / HTTP/1.1\r\nHost: a.test\r\n" + fields + "\r\n\r\n" + body;
}

std::string chunked(const std::string& body) {
  return post("Transfer-Encoding: chunked", body);
}

std::string reply(const std::string& fields, const std::string& body = "") {
  return "HTTP/1.1 200 OK\r\n" + fields + "\r\n\r\n" + body;
}

std::string with_line(const std::string& line) {
  return line + "\r\nHost: a.test\r\n\r\n";
}

template <class Head>
void check_refused(const std::string& text, Reason reason = Reason::bad_request) {
  const auto reading = read_message<Head>(text);
  INFO(printable(text, 200) << " gave: " << reading.detail);
  CHECK(reading.reason == reason);
}

template <class Head>
Reading<Head> accepted(const std::string& text, std::string_view answered_method = {}) {
  auto reading = read_message<Head>(text, answered_method);
  INFO(printable(text, 200) << " gave: " << reading.detail);
  REQUIRE(reading.whole);
  return reading;
}

Fields fields_of(const Pairs& pairs) {
  Fields fields;
  for (const auto& [name, value] : pairs) fields.add(name, value);
  return fields;
}

template <class Head>
std::string written(const Head& head) {
  std::string out;
  write_head(head, out);
  return out;
}

TEST_CASE("a request goes on byte for byte") {
  for (const auto& text : Texts{
           with_line("GET /@scope%2fpkg HTTP/1.1"),
           with_line("GET /m/a%3Ab?z=1&a=%2b HTTP/1.1\r\nX-API-KEY: k\r\nb: c\r\nx-api-key: l"),
           with_line("GET //a/../b/./%zz;p=[1]|{2}\\^`\"?? HTTP/1.1"),
           with_line("GET /caf\xc3\xa9\xff HTTP/1.1"),
           with_line("OPTIONS * HTTP/1.1"),
           with_line("purge-All / HTTP/1.1"),
           with_line("CONNECT [::1]:443 HTTP/1.1"),
           post("Empty: \r\nText: a\tb  \xe9:c"),
           post("Cookie: " + std::string(40'000, 'c')),
           post("content-length: 005", "hello"),
           post("Content-Length: 0"),
           post("transfer-encoding: Chunked", "5\r\nhello\r\n0\r\nX-Sum: 1\r\n\r\n"),
       }) {
    CHECK(write_message(accepted<RequestHead>(text)) == text);
  }
}

TEST_CASE("a target is split into scheme, authority and path") {
  struct Row {
    std::string line, scheme, authority, target;
  };
  for (const auto& row : std::vector<Row>{
           {"GET /a?b", "", "", "/a?b"},
           {"GET http://b.test/a?b", "http", "b.test", "/a?b"},
           {"GET HTTPS://B.test:8443", "https", "B.test:8443", "/"},
           {"GET http://b.test?u=x@c.test/", "http", "b.test", "/?u=x@c.test/"},
           {"GET http://[::1]:81//a", "http", "[::1]:81", "//a"},
           {"GET http://b\xc3\xbc.test/", "http", "b\xc3\xbc.test", "/"},
           {"GET /http://b.test/", "", "", "/http://b.test/"},
           {"CONNECT b.test:443", "", "b.test:443", ""},
       }) {
    INFO(row.line);
    const auto head = *accepted<RequestHead>(with_line(row.line + " HTTP/1.1")).head;
    CHECK(head.scheme == row.scheme);
    CHECK(head.authority == row.authority);
    CHECK(head.target == row.target);
    CHECK(head.fields.find("host") == "a.test");
  }
}

TEST_CASE("a malformed request line is refused") {
  for (const auto& line : Texts{
           "GET /",
           "GET  / HTTP/1.1",
           "GET /  HTTP/1.1",
           "GET / HTTP/1.1 ",
           " GET / HTTP/1.1",
           "GET\t/ HTTP/1.1",
           "GET /a b HTTP/1.1",
           "GET /a\tb HTTP/1.1",
           "GET /a\rb HTTP/1.1",
           "GET /\0 HTTP/1.1"s,
           "GET /\x7f HTTP/1.1",
           "G(T / HTTP/1.1",
           "GET / http/1.1",
           "GET / HTTP/1.2",
           "GET / HTTP/2.0",
           "GET / HTTP/0.9",
           "GET / HTTP/1.10",
           "GET * HTTP/1.1",
           "GET a HTTP/1.1",
           "GET /a#b HTTP/1.1",
           "GET ftp://b.test/ HTTP/1.1",
           "GET http:///a HTTP/1.1",
           "GET http:/a HTTP/1.1",
           "GET http://a.test@b.test/ HTTP/1.1",
           "GET http://a.test\\.b.test/ HTTP/1.1",
           "GET http://a%2etest/ HTTP/1.1",
           "CONNECT / HTTP/1.1",
           "CONNECT a.test:443/ HTTP/1.1",
           "CONNECT u@a.test:443 HTTP/1.1",
       }) {
    check_refused<RequestHead>(with_line(line));
  }
}

TEST_CASE("a request that two readers could frame differently is refused") {
  for (const auto& fields : Texts{
           "Content-Length: 5\r\nContent-Length: 6",
           "Content-Length: 5\r\nContent-Length: 5",
           "Content-Length: 5\r\nTransfer-Encoding: chunked",
           "Transfer-Encoding: chunked\r\nContent-Length: 5",
           "Transfer-Encoding: identity\r\nContent-Length: 5",
           "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
           "Content-Length: 5, 5",
           "Content-Length: +5",
           "Content-Length: -5",
           "Content-Length: 0x5",
           "Content-Length: 5 5",
           "Content-Length: 5.0",
           "Content-Length:",
           "Content-Length: 9223372036854775808",
           "Content-Length: 18446744073709551621",
           "Content-Length : 5",
           "Content-Length\t: 5",
           "Content-Length:\r\n 5",
           "Transfer-Encoding: gzip, chunked",
           "Transfer-Encoding: chunked, gzip",
           "Transfer-Encoding: chunked,",
           "Transfer-Encoding: chunked;q=1",
           "Transfer-Encoding: \"chunked\"",
           "Transfer-Encoding: xchunked",
           "Transfer-Encoding:",
           "Transfer-Encoding: \vchunked",
           "Transfer-Encoding: chunked\xa0",
           "Transfer-Encoding : chunked",
           " Transfer-Encoding: chunked",
           "A: b\r\n\tTransfer-Encoding: chunked",
           "A: b\nTransfer-Encoding: chunked",
           "A: b\rTransfer-Encoding: chunked",
           "A: b\r\r\nTransfer-Encoding: chunked",
           "A: b\r\n\rTransfer-Encoding: chunked",
       }) {
    check_refused<RequestHead>(post(fields, "0\r\n\r\n"));
  }
  check_refused<RequestHead>("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n");
  check_refused<RequestHead>("CONNECT a.test:443 HTTP/1.1\r\nContent-Length: 1\r\n\r\nx");
}

TEST_CASE("a malformed field is refused") {
  for (const auto& field : Texts{"No colon", ": b", "A b: c", "A\0: b"s, "\xe9: b", "A: b\0c"s,
                                 "A: \x01", "A: b\x7f"}) {
    check_refused<RequestHead>(post(field));
    check_refused<RequestHead>(chunked("0\r\n" + field + "\r\n\r\n"));
  }
}

TEST_CASE("HTTP/1.1 needs exactly one Host") {
  check_refused<RequestHead>(post("host: a.test"));
  check_refused<RequestHead>("GET http://a.test/ HTTP/1.1\r\n\r\n");
  CHECK(written(*accepted<RequestHead>("GET http://a.test:81/ HTTP/1.0\r\n\r\n").head) ==
        "GET / HTTP/1.1\r\nHost: a.test:81\r\n\r\n");
  CHECK(accepted<RequestHead>("CONNECT a.test:443 HTTP/1.1\r\n\r\n\x16").rest == "\x16");
}

TEST_CASE("blanks around a value and a few empty lines before a request are dropped") {
  CHECK(accepted<RequestHead>(post("A:\t b c \t")).head->fields.find("a") == "b c");
  CHECK(accepted<RequestHead>("\r\n\r\n" + post("A: b")).head->method == "POST");
  check_refused<RequestHead>("\r\n\r\n\r\n\r\n\r\n" + post("A: b"));
  check_refused<ResponseHead>("\r\n\n\r\n\r\n\r\n" + reply("A: b"));
}

TEST_CASE("a message ends where its framing says") {
  for (const auto& [text, body] : Pairs{
           {post("A: b"), ""},
           {post("Content-Length: 5", "hello"), "hello"},
           {chunked("0\r\n\r\n"), ""},
           {chunked("2\r\nhe\r\n003\r\nllo\r\n00\r\n\r\n"), "hello"},
           {chunked("A\r\n0\r\n\r\n0\r\n\r\n\r\n0\r\n\r\n"), "0\r\n\r\n0\r\n\r\n"},
           {chunked("5;a;b=c ; d = \"e;\\\"f\"\r\nhello\r\n0;z\r\n\r\n"), "hello"},
           {chunked("5  \r\nhello\r\n0\r\n\r\n"), "hello"},
       }) {
    const auto reading = accepted<RequestHead>(text + "GET /next");
    CHECK(reading.body == body);
    CHECK(reading.rest == "GET /next");
    for (std::size_t size = 0; size < text.size(); ++size) {
      const auto cut = read_in_pieces<RequestHead>(text.substr(0, size), text.size());
      if (cut.whole || cut.reason) FAIL_CHECK("not seen as cut short: " << text.substr(0, size));
    }
  }
}

TEST_CASE("a body has no size limit") {
  const std::string field = "Content-Length: 9223372036854775807";
  const Framing framing{Kind::length, 9223372036854775807U};
  CHECK(read_message<RequestHead>(post(field)).head.value().framing == framing);
  CHECK(read_message<ResponseHead>(reply(field)).head.value().framing == framing);
}

TEST_CASE("a malformed chunk is refused") {
  for (const auto& chunk : Texts{
           "\r\nhello\r\n",         "0x5\r\nhello\r\n",     "+5\r\nhello\r\n",
           "-5\r\nhello\r\n",       " 5\r\nhello\r\n",      "5g\r\nhello\r\n",
           "5 5\r\nhello\r\n",      "5_0\r\nhello\r\n",     "5\nhello\r\n",
           "5\rhello\r\n",          "5\r\r\nhello\r\n",     "5\r\nhello\n",
           "5\r\nhelloXX",          "5\r\nhello",           "4\r\nhello\r\n",
           "5;\r\nhello\r\n",       "5;a=\r\nhello\r\n",    "5;a\nb\r\nhello\r\n",
           "5;a\rb\r\nhello\r\n",   "5;a=\"\r\nhello\r\n",  "5;a=\"\r\"\r\nhello\r\n",
           "5;a=\"\\\r\nhello\r\n", "8000000000000000\r\n", "10000000000000005\r\nhello\r\n",
       }) {
    check_refused<RequestHead>(chunked(chunk + "0\r\n\r\n"));
  }
}

TEST_CASE("a trailer can't frame, route or log in") {
  for (const std::string trailer :
       {"Content-Length: 5", "transfer-encoding: chunked", "Host: b.test", "Authorization: x",
        "Cookie: a=b", "Connection: close", " A: b", "GET /next HTTP/1.1"}) {
    check_refused<RequestHead>(chunked("0\r\n" + trailer + "\r\n\r\n"));
  }
}

TEST_CASE("a parser that has refused reads nothing more") {
  RequestParser parser;
  REQUIRE_FALSE(parser.next("bad\r\n\r\n"));
  CHECK_FALSE(parser.next(post("A: b")));
  CHECK_FALSE(parser.finish());
}

TEST_CASE("heads, trailers and chunk lines are bounded") {
  const std::string padding(limits::head_bytes - post("A: ").size(), 'x');
  accepted<RequestHead>(post("A: " + padding));
  check_refused<RequestHead>(post("A: x" + padding), Reason::limit_exceeded);
  check_refused<RequestHead>(chunked("0\r\nA: " + padding + padding), Reason::limit_exceeded);
  check_refused<RequestHead>(chunked(std::string(limits::chunk_line_bytes, '0')),
                             Reason::limit_exceeded);

  const auto with_host = join(Texts(limits::head_fields - 1, "A: b"), "\r\n");
  CHECK(accepted<RequestHead>(post(with_host)).head->fields.size() == limits::head_fields);
  check_refused<RequestHead>(post(with_host + "\r\nA: b"), Reason::limit_exceeded);
}

TEST_CASE("a reply's framing depends on its status and on the method") {
  struct Row {
    std::string method, head;
    Kind kind;
    std::string body;
  };
  const std::string sized = "\r\nContent-Length: 2";
  for (const auto& row : std::vector<Row>{
           {"GET", "200 OK" + sized, Kind::length, "he"},
           {"GET", "200 OK", Kind::until_close, "hello"},
           {"GET", "999 Any \xe9 words" + sized, Kind::length, "he"},
           {"GET", "100 Continue", Kind::none, ""},
           {"GET", "101 Switching Protocols\r\nUpgrade: websocket", Kind::none, ""},
           {"GET", "204 No Content" + sized, Kind::none, ""},
           {"GET", "304 Not Modified\r\nTransfer-Encoding: chunked", Kind::none, ""},
           {"HEAD", "200 OK" + sized, Kind::none, ""},
           {"CONNECT", "200 OK" + sized, Kind::none, ""},
           {"CONNECT", "407 Log in" + sized, Kind::length, "he"},
       }) {
    INFO(row.method << " answered by " << row.head);
    const auto head = "HTTP/1.1 " + row.head + "\r\n\r\n";
    const auto reading = accepted<ResponseHead>(head + "hello", row.method);
    CHECK(reading.head->framing.kind == row.kind);
    CHECK(write_message(reading) == head + row.body);
  }
}

TEST_CASE("a status line needs a version and three digits") {
  for (const std::string line : {"HTTP/1.1 200", "HTTP/1.0 200 "}) {
    CHECK(written(*accepted<ResponseHead>(line + "\r\n\r\n").head) == "HTTP/1.1 200 \r\n\r\n");
  }
  for (const std::string line : {"HTTP/1.1  200 O K ", "HTTP/1.1 200O K", "http/1.1\t200 O K",
                                 "HTTP/2 200 O K", "HTTP/1.1 200 O\rK", "HTTP/1.1 200 O\x1bK"}) {
    CHECK(written(*accepted<ResponseHead>(line + "\r\n\r\n").head) == "HTTP/1.1 200 O K\r\n\r\n");
  }
  for (const std::string line : {"HTTP/1.1 20 OK", "HTTP/1.1 2000", "HTTP/1.1 099 Low",
                                 "ICY 200 OK", "HTTP/ 200", "HTTP/x 200", "HTTP/1.1"}) {
    check_refused<ResponseHead>(line + "\r\n\r\n");
  }
}

TEST_CASE("a sloppy reply is mended, and marked as doubtful") {
  const std::string length = "Content-Length: 5";
  const std::string chunks = "Transfer-Encoding: chunked";
  for (const auto& [fields, mended] : Pairs{
           {"Content-Length: 5\r\n" + length, length},
           {"Content-Length: 5, +05", length},
           {"Content-Length\t: 5", length},
           {"Content-Length:\r\n 5", length},
           {"Transfer-Encoding: identity\r\n" + length, length},
           {"No colon\r\n folded\r\n: b\r\nA b: c\r\n" + length, length},
           {"A: b\n\tc\0d\r\r\n"s + length, "A: b c d\r\n" + length},
           {"A: b\r\n\t" + chunks, "A: b " + chunks},
           {"Content-Length: -1\r\nA: b", "A: b"},
           {"Content-Length: 1, 2\r\n" + chunks, chunks},
           {chunks + ", Chunked;q=1,", chunks},
           {"Transfer-Encoding: gzip, chunked", "Content-Encoding: gzip\r\n" + chunks},
       }) {
    const auto reading = accepted<ResponseHead>(reply(fields, "0\r\n\r\n"));
    CHECK(written(*reading.head) == reply(mended));
    CHECK(reading.doubtful);
  }
  CHECK_FALSE(accepted<ResponseHead>(reply(chunks, "1;a\r\nx\r\n0\r\n\r\n")).doubtful);
}

TEST_CASE("a reply whose end clients disagree on is refused") {
  for (const auto& fields :
       Texts{"Content-Length: 5\r\nContent-Length: 6", "Content-Length: 0x5", "Content-Length: 5 5",
             "Content-Length: 5.0", "Content-Length: 9223372036854775808",
             "Content-Length: 18446744073709551621", "Transfer-Encoding: chunked, gzip"}) {
    check_refused<ResponseHead>(reply(fields, "0\r\n\r\n"));
    CHECK(accepted<ResponseHead>(reply(fields), "HEAD").head->fields.empty());
  }
  for (const auto& chunk :
       Texts{"\r\nhello\r\n", "-5\r\nhello\r\n", "5g\r\nhello\r\n", "5 5\r\nhello\r\n",
             "5\rhello\r\n", "5\r\nhelloXX", "5\r\nhello", "4\r\nhello\r\n", "8000000000000000\r\n",
             "10000000000000005\r\nhello\r\n"}) {
    check_refused<ResponseHead>(reply("Transfer-Encoding: chunked", chunk + "0\r\n\r\n"));
  }
}

TEST_CASE("the writer makes the fields agree with the framing") {
  struct Row {
    Pairs fields;
    Framing framing;
    std::string lines;
  };
  for (const auto& row : std::vector<Row>{
           {{}, {Kind::length, 7}, "Content-Length: 7\r\n"},
           {{{"content-length", "1"}, {"Content-Length", "7"}},
            {Kind::length, 7},
            "content-length: 7\r\n"},
           {{{"Transfer-Encoding", "chunked"}}, {Kind::length, 0}, "Content-Length: 0\r\n"},
           {{{"Content-Length", "7"}}, {Kind::streamed}, "Transfer-Encoding: chunked\r\n"},
           {{{"Content-Length", "7"}}, {Kind::none}, ""},
           {{{"Content-Length", "0"}}, {Kind::none}, "Content-Length: 0\r\n"},
           {{{"A", "b\r\nC: d\0"s}}, {Kind::none}, "A: b  C: d \r\n"},
       }) {
    const RequestHead head{.method = "PUT",
                           .authority = "a.test",
                           .target = "/",
                           .fields = fields_of(row.fields),
                           .framing = row.framing};
    CHECK(written(head) == "PUT / HTTP/1.1\r\nHost: a.test\r\n" + row.lines + "\r\n");
  }
}

TEST_CASE("hop-by-hop fields go, but Connection can't remove Host or framing") {
  auto fields = fields_of({{"Host", "a.test"},
                           {"Connection", "X-Hop, host ,, Content-Length"},
                           {"x-hop", "1"},
                           {"Content-Length", "1"},
                           {"Keep-Alive", "timeout=5"},
                           {"Proxy-Authorization", "Basic eDp5"},
                           {"Upgrade", "h2c"},
                           {"HTTP2-Settings", "AA"},
                           {"TE", "gzip, Trailers"},
                           {"X-End", "2"}});
  strip_hop_by_hop(fields);
  CHECK(
      fields ==
      fields_of({{"Host", "a.test"}, {"Content-Length", "1"}, {"TE", "trailers"}, {"X-End", "2"}}));
}

TEST_CASE("keep-alive depends on the version and on Connection") {
  CHECK(keeps_alive(HttpVersion::http11, {}));
  CHECK_FALSE(keeps_alive(HttpVersion::http10, {}));
  CHECK(keeps_alive(HttpVersion::http10, fields_of({{"connection", "Keep-Alive"}})));
  CHECK_FALSE(keeps_alive(HttpVersion::http11, fields_of({{"Connection", "keep-alive, CLOSE"}})));
}

TEST_CASE("setting a field keeps its place and drops its repeats") {
  auto fields = fields_of({{"a", "1"}, {"B", "2"}, {"A", "3"}});
  fields.set("A", "4");
  fields.set("C", *fields.find("b"));
  CHECK(fields == fields_of({{"a", "4"}, {"B", "2"}, {"C", "2"}}));
  fields.erase(fields.begin()->name);
  CHECK(fields == fields_of({{"B", "2"}, {"C", "2"}}));
}

TEST_CASE("a connection's first bytes tell its protocol") {
  for (const auto& [text, opening] : std::vector<std::pair<std::string, Opening>>{
           {"", Opening::need_more},
           {"\x16", Opening::need_more},
           {"PRI * HTTP/2", Opening::need_more},
           {"CONNECT a.test:443", Opening::need_more},
           {"\x16\x03", Opening::tls},
           {"\x05", Opening::socks5},
           {"PRI * HTTP/2.0\r\n", Opening::http2},
           {"\r\nGET /", Opening::http1},
           {"CONNECT a.test:443 HTTP/1.1", Opening::http1},
           {"GET http://a.test/" + std::string(600, 'a'), Opening::http1},
           {"\x04\x01", Opening::other},
           {"SSH-2.0-OpenSSH_9.2 Debian\r\n", Opening::other},
           {"EHLO a.test\r\n", Opening::other},
           {"GET key\r\n", Opening::other},
           {std::string(600, 'A'), Opening::other},
       }) {
    INFO(printable(text, 40));
    CHECK(recognise_opening(text) == opening);
  }
}

TEST_CASE("a chunk extension may quote a tab, but no other control character") {
  const auto extended = [](const std::string& text) {
    return chunked("1;" + text + "\r\nx\r\n0\r\n\r\n");
  };
  CHECK(accepted<RequestHead>(extended("a~|=\"\t\"")).body == "x");
  check_refused<RequestHead>(extended("a=\"\x7f\""));
}

TEST_CASE("a section must be exactly one head") {
  const auto whole = with_line("GET / HTTP/1.1");
  for (const auto& text : {whole.substr(0, whole.size() - 2), whole + "more"}) {
    RequestHead head;
    const auto read = http1::read_request_head({text, 1}, head);
    CHECK((!read && read.error().detail == "the head is malformed"));
  }
}

TEST_CASE("TE outlasts a Connection that names it, as gRPC needs") {
  auto fields = fields_of({{"Connection", "TE"}, {"TE", "trailers"}});
  strip_hop_by_hop(fields);
  CHECK(fields == fields_of({{"TE", "trailers"}}));
}

}  // namespace
}  // namespace postern
