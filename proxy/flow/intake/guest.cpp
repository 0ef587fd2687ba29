#include "proxy/flow/intake/guest.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/flow/intake/capture.hpp"
#include "proxy/flow/intake/framed_stream.hpp"
#include "proxy/flow/intake/proxy.hpp"
#include "proxy/flow/intake/synthetic_dns.hpp"
#include "proxy/net/http/http1_client.hpp"

namespace postern {
namespace {

Task<Result<guest_protocol::Hello>> receive_guest_hello(Stream& client) {
  while (client.input().size() < guest_protocol::hello_bytes) {
    const auto received = co_await client.receive();
    if (received != Received::data) break;
  }
  auto hello = guest_protocol::parse_hello(client.input().view());
  if (hello) client.input().consume(guest_protocol::hello_bytes);
  co_return hello;
}

}  // namespace

Task<> serve_guest_client(LiveSession& live, UniqueFd socket) {
  auto client = std::make_unique<Socket>(std::move(socket));
  const bool spoke = co_await await_http1_request(*client, &live.session.parting());
  if (!spoke) co_return;
  if (client->input().view().front() != guest_protocol::magic.front()) {
    co_return co_await serve_proxy_stream(live, std::move(client), "", nullptr);
  }

  auto hello = co_await within(limits::handshake_time, receive_guest_hello(*client));
  if (!hello) hello = fail("postern-guest's hello took too long");
  if (!*hello) {
    Connection(live, Intake::capture, "")
        .begin_tunnel(std::nullopt)
        .refuse({Reason::bad_request, hello->error().message});
    co_return;
  }
  const guest_protocol::Hello asked = **hello;
  auto stream = std::make_unique<FramedStream>(std::move(client));
  if (asked.service == guest_protocol::Service::captured) {
    const Endpoint original{IpAddress::from_v4(asked.address), asked.port};
    co_await serve_captured_stream(live, std::move(stream), original);
  } else if (asked.service == guest_protocol::Service::dns) {
    co_await serve_dns_stream(live.session, *stream);
  } else {
    co_await serve_proxy_stream(live, std::move(stream), "", nullptr);
  }
}

}  // namespace postern
