#include "proxy/flow/admission.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/flow/http/inspection.hpp"
#include "proxy/flow/http/request.hpp"
#include "proxy/flow/peek.hpp"
#include "proxy/flow/site/site.hpp"
#include "proxy/net/http/http1_client.hpp"
#include "proxy/wire/socks5.hpp"

namespace postern {
namespace {

void confirm(Intake intake, Stream& client) {
  if (intake == Intake::connect) client.send("HTTP/1.1 200 Connection established\r\n\r\n");
  if (intake == Intake::socks) client.send(socks5_reply(Reason::allowed));
}

Task<> turn_away(Intake intake, Flow& flow, Stream& client, Refusal refusal) {
  flow.refuse(refusal);
  if (intake == Intake::connect) {
    Http1ClientExchange exchange(client);
    deny(flow, exchange, refusal);
  } else if (intake == Intake::socks) {
    client.send(socks5_reply(refusal.reason));
  } else {
    client.socket().reset_on_close();
    co_return;
  }
  co_await client.close_gracefully();
}

// A ClientHello would hold the room of a whole read for as long as the tunnel waits.
void fit_input(Stream& client) {
  Buffer fitted;
  if (!client.input().empty()) fitted.append(client.input().view());
  client.input() = std::move(fitted);
  client.shrink();
}

// A flow that a rule leaves uninspected.
class Tunnel {
 public:
  Tunnel(Connection& connection, std::unique_ptr<Stream> client, Destination destination)
      : intake_(connection.intake()),
        session_(connection.session()),
        client_(std::move(client)),
        flow_(connection.begin_tunnel(std::move(destination))) {}

  // Apart from `carry`, so that an idle tunnel keeps none of what it took to open it. Gives null
  // once the client has been turned away.
  Task<std::unique_ptr<Stream>> reach_origin(Protocol protocol) {
    return protocol == Protocol::tls ? reach_for_tls() : reach_for_tcp();
  }

  Task<> carry(Stream& origin) {
    const auto carried =
        co_await unless(relay(*client_, origin, flow_.outcome().traffic), flow_.revoked());
    if (!carried) {
      flow_.refuse(flow_.why_revoked());
    } else if (!*carried) {
      flow_.refuse(broken_relay(origin, carried->error()));
    }
  }

 private:
  // The client hears of success only once the origin is reached, as the server may speak first.
  Task<std::unique_ptr<Stream>> reach_for_tcp() {
    auto origin = co_await open(Protocol::tcp);
    if (!origin) {
      co_await turn_away(intake_, flow_, *client_, origin.error());
      co_return nullptr;
    }
    confirm(intake_, *client_);
    co_return std::move(*origin);
  }

  Task<std::unique_ptr<Stream>> reach_for_tls() {
    confirm(intake_, *client_);
    const auto opening = co_await peek_opening(*client_, limits::handshake_time);
    if (opening == Opening::need_more) co_return nullptr;
    Verdict<> checked = co_await check_hello(opening);
    if (checked) {
      auto origin = co_await open(Protocol::tls);
      if (origin) co_return std::move(*origin);
      checked = pass(origin);
    }
    flow_.refuse(checked.error());
    constexpr std::string_view access_denied_alert{"\x15\x03\x03\x00\x02\x02\x31", 7};
    if (opening == Opening::tls) client_->send(access_denied_alert);
    co_await client_->close_gracefully();
    co_return nullptr;
  }

  Task<Verdict<>> check_hello(std::optional<Opening> opening) {
    const Destination& destination = flow_.attempt()->destination;
    if (opening != Opening::tls) {
      const Rule needed{{destination.host, false, destination.port}, Protocol::tcp};
      co_return std::unexpected(Refusal{Reason::protocol_mismatch,
                                        "the rule allows only TLS, which this is not", "",
                                        describe(needed)});
    }
    auto hello = co_await peek_client_hello(*client_);
    if (!hello) co_return pass(hello);
    flow_.notes().ech = hello->has_ech;
    if (!hello->server_name && destination.host.name() != nullptr) {
      co_return refuse(Reason::fronting_sni, "its TLS names no host, so it can't be checked");
    }
    if (hello->server_name && *hello->server_name != destination.host) {
      flow_.notes().other_name = hello->server_name->to_string();
      co_return std::unexpected(fronting_by_sni(destination, *hello->server_name));
    }
    co_return {};
  }

  Task<Verdict<std::unique_ptr<Stream>>> open(Protocol checked_for) {
    fit_input(*client_);
    auto grant = co_await unless(flow_.authorize(), client_->socket().hung_up());
    if (!grant) co_return refuse(Reason::prompt_timeout, "the client left before anyone answered");
    if (!*grant) co_return pass(*grant);
    if ((*grant)->protocol() != checked_for) {
      co_return refuse(Reason::revoked, "the rule for this host has changed; connect again");
    }
    auto opened = co_await flow_.open(**grant);
    if (!opened) co_return pass(opened);
    const auto dialer = session_.dialer();
    auto dialled = co_await unless(dialer->dial(**grant), flow_.revoked());
    if (!dialled) co_return std::unexpected(flow_.why_revoked());
    if (!*dialled) co_return pass(*dialled);
    if (auto reached = flow_.reached((*dialled)->peer); !reached) co_return pass(reached);
    co_return std::move((*dialled)->stream);
  }

  Intake intake_;
  Session& session_;
  std::unique_ptr<Stream> client_;
  Flow flow_;
};

Task<> run_tunnel(Connection& connection, std::unique_ptr<Stream> stream, Destination destination,
                  Protocol protocol) {
  Tunnel tunnel(connection, std::move(stream), std::move(destination));
  const auto origin = co_await tunnel.reach_origin(protocol);
  if (origin) co_await tunnel.carry(*origin);
}

Task<> refuse_connection(Connection& connection, std::unique_ptr<Stream> stream,
                         Destination destination, Refusal refusal) {
  Flow flow = connection.begin_tunnel(std::move(destination));
  co_await turn_away(connection.intake(), flow, *stream, std::move(refusal));
}

}  // namespace

Destination with_known_name(Session& session, Destination destination) {
  const auto* address = destination.host.address();
  const auto* name = address != nullptr ? session.names().find(*address) : nullptr;
  if (name != nullptr) destination.host = Host(*name);
  return destination;
}

Task<> admit(Connection& connection, std::unique_ptr<Stream> stream, Destination destination) {
  destination = with_known_name(connection.session(), std::move(destination));
  if (is_internal_site(destination)) {
    confirm(connection.intake(), *stream);
    return inspect(connection, std::move(stream), std::move(destination), std::nullopt);
  }
  auto decision = connection.session().decide({destination});
  if (const auto* grant = std::get_if<Grant>(&decision)) {
    return run_tunnel(connection, std::move(stream), std::move(destination), grant->protocol());
  }
  if (const auto* ask = std::get_if<Ask>(&decision)) {
    return run_tunnel(connection, std::move(stream), std::move(destination),
                      ask->proposal.protocol);
  }
  std::optional<Refusal> refusal;
  if (auto* refused = std::get_if<Refusal>(&decision)) refusal = std::move(*refused);
  if (refusal && connection.intake() != Intake::capture) {
    return refuse_connection(connection, std::move(stream), std::move(destination),
                             std::move(*refusal));
  }
  confirm(connection.intake(), *stream);
  return inspect(connection, std::move(stream), std::move(destination), std::move(refusal));
}

}  // namespace postern
