#include "proxy/wire/http/connection_fields.hpp"
#include "proxy/wire/http/websocket.hpp"
#include "target.hpp"
#include "wire/http1_properties.hpp"

void postern::fuzz(std::string_view input) {
  const auto request = read_message<RequestHead>(input);
  if (!request.whole) return;
  ensure(request.head->framing.kind != Framing::Kind::until_close, "a request marks its own end");
  ensure(request.head->fields.count("host") <= 1, "a request has at most one Host");
  ensure(!request.doubtful, "a request that raises doubt is refused");
  auto passed_on = *request.head;
  strip_hop_by_hop(passed_on.fields);
  ensure(!foreign_upgrade(passed_on) &&
             (!foreign_upgrade(*request.head) || !is_websocket_handshake(*request.head)),
         "no upgrade but to a WebSocket goes on");
  ensure(!logs_connection_in(passed_on.fields) || passed_on.fields.find("authorization"),
         "only Authorization logs a connection in");

  auto expected = *request.head;
  expected.version = HttpVersion::http11;
  if (!expected.fields.find("host")) {
    expected.fields = {};
    expected.fields.add("Host", expected.authority);
    for (const auto& [name, value] : request.head->fields) expected.fields.add(name, value);
  }
  expected.scheme.clear();
  if (expected.method != "CONNECT") expected.authority.clear();
  ensure_round_trip(request, expected);
}
