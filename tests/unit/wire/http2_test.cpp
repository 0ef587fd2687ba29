// These checks stand behind nghttp2's own, which differ from release to release.
#include "proxy/wire/http/http2.hpp"

#include <span>

#include "catch.hpp"

namespace postern {
namespace {

using namespace std::string_view_literals;

bool takes_request(std::string_view method, std::string_view scheme, std::string_view path) {
  FieldBlock block;
  block.add(":method", method);
  block.add(":scheme", scheme);
  block.add(":path", path);
  RequestHead head;
  return block.take_request(true, head).has_value();
}

Verdict<ResponseHead> reply_with(std::string_view status, bool answers_head = false) {
  FieldBlock block;
  block.add(":status", status);
  block.add("content-length", "5");
  return block.take_response(false, answers_head);
}

std::string text_of(const FieldList& list) {
  std::string text;
  for (const nghttp2_nv& field : std::span(list.data(), list.size())) {
    text.append(field.name, field.name + field.namelen).append("=");
    text.append(field.value, field.value + field.valuelen).append(";");
  }
  return text;
}

TEST_CASE("an HTTP/2 request must make a sound HTTP/1 request line") {
  CHECK(takes_request("PATCH", "HTTPS", "/a"));
  CHECK(takes_request("OPTIONS", "http", "*"));
  CHECK_FALSE(takes_request("", "https", "/"));
  CHECK_FALSE(takes_request("GET /other", "https", "/"));
  CHECK_FALSE(takes_request("GET", "ftp", "/"));
  for (const auto* path : {"*", "http://other.test/", "/a b", "/a\x7f", "/a#b"}) {
    CAPTURE(path);
    CHECK_FALSE(takes_request("GET", "https", path));
  }
}

TEST_CASE("an HTTP/2 reply's framing depends on its status and on the method") {
  CHECK(reply_with("200")->framing == Framing{Framing::Kind::length, 5});
  CHECK_FALSE(reply_with("200", true)->framing.has_body());
  CHECK_FALSE(reply_with("304")->framing.has_body());
  CHECK_FALSE(reply_with("101").has_value());
  CHECK_FALSE(reply_with("99").has_value());

  FieldBlock trailers;
  trailers.mark_malformed();
  CHECK_FALSE(trailers.take_trailers().has_value());
}

TEST_CASE("fields for HTTP/2 stay on one line, and agree with the framing") {
  ResponseHead head{.status = 200, .framing = {Framing::Kind::length, 7}};
  head.fields.add("a", "1\r\nb: 2\0"sv);
  head.fields.add("to", "");
  head.fields.add("content-length", "5");
  CHECK(text_of(FieldList(head)) == ":status=200;a=1  b: 2;to=;content-length=7;");
}

}  // namespace
}  // namespace postern
