#include "proxy/wire/http/websocket.hpp"

#include <openssl/evp.h>

#include "catch.hpp"

namespace postern {
namespace {

// The example of RFC 6455, section 1.3.
struct WebSocketHandshake {
  WebSocketHandshake() {
    add_websocket_upgrade(request.fields);
    request.fields.add("Sec-WebSocket-Version", "13");
    request.fields.add("Sec-WebSocket-Key", "dGhlIHNhbXBsZSBub25jZQ==");
    add_websocket_upgrade(answer.fields);
    answer.fields.add("Sec-WebSocket-Accept", "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
  }

  RequestHead request{.method = "GET", .target = "/"};
  ResponseHead answer{.status = 101};
};

TEST_CASE_METHOD(WebSocketHandshake, "a handshake that has two readings opens no WebSocket") {
  REQUIRE(accepts_websocket(request, answer));
  SECTION("two upgrades") {
    request.fields.add("Upgrade", "h2c");
  }
  SECTION("two keys") {
    request.fields.add("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==");
  }
  SECTION("an answer that switches to something else") {
    answer.fields.set("Upgrade", "h2c");
  }
  CHECK_FALSE(accepts_websocket(request, answer));
}

TEST_CASE_METHOD(WebSocketHandshake, "without SHA-1 no answer is taken for a WebSocket's") {
  REQUIRE(EVP_set_default_properties(nullptr, "provider=none") == 1);
  const bool taken = accepts_websocket(request, answer);
  REQUIRE(EVP_set_default_properties(nullptr, "") == 1);
  CHECK_FALSE(taken);
}

}  // namespace
}  // namespace postern
