#include "proxy/flow/tunnel/tunnel.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/flow/peek.hpp"

namespace postern {
namespace {

using Origin = std::unique_ptr<Stream>;

// A ClientHello would hold the room of a whole read for as long as the tunnel waits.
void fit_input(Stream& client) {
  Buffer fitted;
  if (!client.input().empty()) fitted.append(client.input().view());
  client.input() = std::move(fitted);
  client.shrink();
}

// The way of a tunnel, up to its relay.
Task<Verdict<Origin>> open_tunnel(Session& session, Flow& flow, Stream& client,
                                  Protocol checked_for) {
  fit_input(client);
  auto grant = co_await flow.decide_or_ask(client.socket().hung_up());
  if (!grant) co_return pass(grant);
  if (grant->protocol() != checked_for) {
    co_return refuse(Reason::revoked, "the rule for this host has changed; connect again");
  }

  auto logged = co_await flow.log(std::move(*grant));
  if (!logged) co_return pass(logged);

  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): a reload replaces the session's
  const auto dialer = session.dialer();
  auto dialled = co_await unless(dialer->dial(*logged), flow.revoked());
  if (!dialled) co_return std::unexpected(flow.why_revoked());
  if (!*dialled) co_return pass(*dialled);
  if (auto reached = flow.reached((*dialled)->peer); !reached) co_return pass(reached);
  co_return std::move((*dialled)->stream);
}

Task<Verdict<>> check_hello(Flow& flow, Stream& client, std::optional<Opening> opening) {
  const Destination& destination = flow.attempt()->destination;
  if (opening != Opening::tls) {
    const Rule needed{{destination.host, false, destination.port}, Protocol::tcp};
    co_return std::unexpected(Refusal{Reason::protocol_mismatch,
                                      "the rule allows only TLS, which this is not", "",
                                      describe(needed)});
  }
  auto hello = co_await peek_client_hello(client);
  if (!hello) co_return pass(hello);
  flow.notes().ech = hello->has_ech;
  if (!hello->server_name && destination.host.name() != nullptr) {
    co_return refuse(Reason::fronting_sni, "its TLS names no host, so it can't be checked");
  }
  if (hello->server_name && *hello->server_name != destination.host) {
    flow.notes().other_name = hello->server_name->to_string();
    co_return std::unexpected(fronting_by_sni(destination, *hello->server_name));
  }
  co_return {};
}

// These two give null once the client has been turned away.
Task<Origin> reach_for_tls(Connection& connection, Flow& flow, Stream& client) {
  connection.confirm(client);
  const auto opening = co_await peek_opening(client, limits::handshake_time);
  if (opening == Opening::need_more) co_return nullptr;
  Verdict<> checked = co_await check_hello(flow, client, opening);
  if (checked) {
    auto origin = co_await open_tunnel(connection.session(), flow, client, Protocol::tls);
    if (origin) co_return std::move(*origin);
    checked = pass(origin);
  }
  flow.refuse(checked.error());
  constexpr std::string_view access_denied_alert{"\x15\x03\x03\x00\x02\x02\x31", 7};
  if (opening == Opening::tls) client.send(access_denied_alert);
  co_await client.close_gracefully();
  co_return nullptr;
}

// The client hears of success only once the origin is reached, as the server may speak first.
Task<Origin> reach_for_tcp(Connection& connection, Flow& flow, Stream& client) {
  auto origin = co_await open_tunnel(connection.session(), flow, client, Protocol::tcp);
  if (!origin) {
    co_await connection.turn_away(flow, client, origin.error());
    co_return nullptr;
  }
  connection.confirm(client);
  co_return std::move(*origin);
}

// `reach` is a task of its own, so that an idle tunnel keeps none of what it took to open it.
Task<> serve_tunnel(decltype(&reach_for_tcp) reach, Connection& connection,
                    std::unique_ptr<Stream> client, Destination destination) {
  Flow flow = connection.begin_tunnel(std::move(destination));
  const auto origin = co_await reach(connection, flow, *client);
  if (!origin) co_return;
  const auto carried =
      co_await unless(relay(*client, *origin, flow.outcome().traffic), flow.revoked());
  if (!carried) {
    flow.refuse(flow.why_revoked());
  } else if (!*carried) {
    flow.refuse(broken_relay(*origin, carried->error()));
  }
}

}  // namespace

Task<> serve_tls_tunnel(Connection& connection, std::unique_ptr<Stream> client,
                        Destination destination) {
  return serve_tunnel(reach_for_tls, connection, std::move(client), std::move(destination));
}

Task<> serve_tcp_tunnel(Connection& connection, std::unique_ptr<Stream> client,
                        Destination destination) {
  return serve_tunnel(reach_for_tcp, connection, std::move(client), std::move(destination));
}

}  // namespace postern
