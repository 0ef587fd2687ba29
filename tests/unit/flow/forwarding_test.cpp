// A request's body and its forwarding, against an origin that does what no real one can be made to.
#include "catch.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/flow/http/forwarder.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/net/http/http1_client.hpp"
#include "proxy/wire/http/websocket.hpp"

namespace postern {
namespace {

// Speaks HTTP/2, takes what it is sent, and gives `head` a turn later.
class ScriptedOrigin final : public OriginExchange {
 public:
  const Peer& peer() const override { std::abort(); }
  HttpVersion version() const override { return HttpVersion::http2; }
  void send_head(const RequestHead& request) override { received += request.method; }
  void write_body(std::string_view piece) override { received += piece; }
  void end_body(const Fields& /*trailers*/) override { received += "."; }
  Task<Result<>> drain() override { co_return drained; }
  Task<Verdict<ResponseHead>> read_head() override {
    co_await next_turn();
    co_return head;
  }
  Task<Verdict<std::string_view>> read_body() override { co_return ""; }
  Fields take_trailers() override { return {}; }
  bool went_stale() const override { return false; }
  Cut cut() const override { return Cut::reset; }

  std::string received;
  Result<> drained;
  Verdict<ResponseHead> head = refuse(Reason::origin_failed, "it refused the stream");
};

struct Forwarding : UploadMeter {
  void ask(std::string_view rest_of_head, std::string_view method = "PUT") {
    sandbox.send(fmt::format("{} / HTTP/1.1\r\nHost: a.test\r\n{}", method, rest_of_head));
    REQUIRE(loop.run(client.read_request()));
  }
  Verdict<> admit_upload(std::uint64_t bytes) override {
    if (bytes > budget) return refuse(Reason::limit_exceeded, "the budget is spent");
    budget -= bytes;
    return {};
  }
  Verdict<> forward() { return loop.run(forwarder.run(origin, {})); }

  Loop loop;
  std::pair<UniqueFd, UniqueFd> ends = socket_pair().value();
  Socket sandbox{std::move(ends.first)};
  Socket near{std::move(ends.second)};
  Http1ClientExchange client{near};
  std::size_t session_bytes = 0;
  RequestBody body{client, session_bytes};
  std::uint64_t budget = UINT64_MAX;
  FlowOutcome outcome{.traffic = {.meter = this}};
  Forwarder forwarder{client, body, outcome};
  ScriptedOrigin origin;
};

TEST_CASE_METHOD(Forwarding, "no head leaves once another request has spent the budget") {
  ask("\r\n");
  budget = 0;
  CHECK_FALSE(forward().has_value());
  CHECK(origin.received.empty());
}

TEST_CASE_METHOD(Forwarding, "a body that is sent again counts again") {
  ask("Content-Length: 4\r\n\r\nbody");
  REQUIRE_FALSE(forward().has_value());
  REQUIRE(forwarder.rewind());
  budget = bytes_in_head(client.request()) + 3;
  std::ignore = forward();
  CHECK(origin.received == "PUTbody.PUT");
}

TEST_CASE_METHOD(Forwarding, "an origin that stops reading can still reply") {
  ask("Content-Length: 9\r\n\r\nbody");
  origin.drained = fail("it takes no more");
  origin.head = ResponseHead{.status = 413};
  CHECK(forward().has_value());
  CHECK(outcome.status == 413);
  CHECK(origin.received == "PUTbody");
}

TEST_CASE_METHOD(Forwarding, "a 101 over HTTP/2 opens no WebSocket") {
  ask("Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
      "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n",
      "GET");
  origin.head = ResponseHead{.status = 101};
  add_websocket_upgrade(origin.head->fields);
  origin.head->fields.add("Sec-WebSocket-Accept", "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
  const auto forwarded = forward();
  CHECK((!forwarded && forwarded.error().detail == "a WebSocket needs HTTP/1.1"));
  CHECK_FALSE(forwarder.reply_begun());
}

TEST_CASE_METHOD(Forwarding, "a body of unknown length is held only if it is sound and fits") {
  ask("Transfer-Encoding: chunked\r\n\r\n");
  auto expected = Reason::limit_exceeded;
  SECTION("a malformed chunk") {
    sandbox.send("zz\r\n");
    expected = Reason::bad_request;
  }
  SECTION("too large") {
    sandbox.send(chunk_start(limits::held_body_bytes + 1));
    sandbox.send(std::string(limits::held_body_bytes + 1, 'x'));
  }
  SECTION("too large beside the session's others") {
    session_bytes = limits::session_held_body_bytes;
    sandbox.send("1\r\nx\r\n0\r\n\r\n");
  }
  const auto held = loop.run(body.hold());
  CHECK((!held && held.error().reason == expected));
  CHECK_FALSE(body.is_held());
}

TEST_CASE_METHOD(Forwarding, "a body that is partly held goes on whole, again, and is let go") {
  ask("Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n2\r\nbo\r\n");
  REQUIRE(loop.run(body.hold_more()));
  CHECK(session_bytes == 2);
  CHECK_FALSE(client.request().fields.find("Expect"));
  near.input().append("2\r\ndy\r\n0\r\n\r\n");
  REQUIRE_FALSE(forward().has_value());
  CHECK(session_bytes == 0);
  REQUIRE(forwarder.rewind());
  origin.head = ResponseHead{.status = 204};
  CHECK(forward().has_value());
  CHECK(origin.received == "PUTbody.PUTbody.");
  CHECK(body.held().empty());
}

TEST_CASE_METHOD(Forwarding, "a held body that is too long to keep is not sent again") {
  const std::string text(limits::replayed_body_bytes + 1, 'x');
  ask(fmt::format("Content-Length: {}\r\n\r\n{}", text.size(), text));
  REQUIRE(loop.run(body.hold_all(text.size())) == true);
  REQUIRE_FALSE(forward().has_value());
  CHECK(origin.received == "PUT" + text + ".");
  CHECK_FALSE(forwarder.rewind());
  CHECK(session_bytes == 0);
}

TEST_CASE_METHOD(Forwarding, "a piece that is given again outlasts the start of the reply") {
  ask("Content-Length: 40\r\n\r\n" + std::string(40, 'x'));
  REQUIRE_FALSE(forward().has_value());
  REQUIRE(forwarder.rewind());
  const auto piece = loop.run(body.read_body()).value();
  body.keep_for_replay(false);
  CHECK(piece == std::string(40, 'x'));
}

// Gives each piece only when the next has come.
struct OneBehind final : BodyFilter {
  Verdict<std::string_view> feed(std::string_view piece) override {
    return given = std::exchange(held, piece);
  }
  Verdict<std::string_view> finish(Fields& /*trailers*/) override { return held; }
  std::size_t piece_limit() const override { return 1; }
  std::string held;
  std::string given;
};

TEST_CASE_METHOD(Forwarding, "what a filter holds back still passes the filters after it") {
  ask("Content-Length: 4\r\n\r\nbody");
  BodyChain chain;
  chain.add<OneBehind>();
  chain.add<OneBehind>();
  CHECK(loop.run(chain.pass_on(body, origin)) == true);
  CHECK(origin.received == "body.");
}

}  // namespace
}  // namespace postern
