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
  bool admit_upload(std::uint64_t bytes) override {
    if (bytes > budget) return false;
    budget -= bytes;
    return true;
  }
  // Nothing if it waits for its flow to be revoked.
  std::optional<Verdict<>> forward() {
    return loop.run(within(std::chrono::milliseconds(20), forwarder.run(origin, nullptr)));
  }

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
  REQUIRE_FALSE(loop.run(forwarder.run(origin, nullptr)).has_value());
  REQUIRE(forwarder.can_replay());
  budget = bytes_in_head(client.request()) + 3;
  std::ignore = forward();
  CHECK(origin.received == "PUTbody.PUT");
}

TEST_CASE_METHOD(Forwarding, "an origin that stops reading can still reply") {
  ask("Content-Length: 9\r\n\r\nbody");
  origin.drained = fail("it takes no more");
  origin.head = ResponseHead{.status = 413};
  CHECK(loop.run(forwarder.run(origin, nullptr)).has_value());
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
  const auto forwarded = loop.run(forwarder.run(origin, nullptr));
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

}  // namespace
}  // namespace postern
