#include "proxy/flow/admission.hpp"

#include <array>

#include "proxy/flow/http/inspection.hpp"
#include "proxy/flow/intake/parent.hpp"
#include "proxy/flow/postgres/postgres.hpp"
#include "proxy/flow/site/site.hpp"
#include "proxy/flow/ssh/ssh.hpp"
#include "proxy/flow/tunnel/tunnel.hpp"

namespace postern {
namespace {

// A handler confirms the connection or turns it away, and then serves it to its end.
struct ProtocolHandler {
  Protocol protocol;
  Task<> (*serve)(Connection& connection, std::unique_ptr<Stream> client, Destination destination);
};

constexpr std::array protocol_handlers{
    ProtocolHandler{Protocol::http, serve_http},
    ProtocolHandler{Protocol::tls, serve_tls_tunnel},
    ProtocolHandler{Protocol::tcp, serve_tcp_tunnel},
    ProtocolHandler{Protocol::ssh, serve_ssh},
    ProtocolHandler{Protocol::postgres, serve_postgres},
};
static_assert(
    [] {
      std::size_t at = 0;
      for (const auto& handler : protocol_handlers) {
        if (handler.protocol != static_cast<Protocol>(at++)) return false;
      }
      return at == protocol_names.size();
    }(),
    "each protocol has a handler, in order");

Protocol protocol_of(const Decision& decision) {
  if (const auto* grant = std::get_if<Grant>(&decision)) return grant->protocol();
  if (const auto* ask = std::get_if<Ask>(&decision)) return ask->proposal.protocol;
  return std::get<Inspect>(decision).protocol;
}

Task<> refuse_connection(Connection& connection, std::unique_ptr<Stream> stream,
                         Destination destination, Refusal refusal) {
  Flow flow = connection.begin_tunnel(std::move(destination));
  co_await connection.turn_away(flow, *stream, std::move(refusal));
}

Task<> once_program_is_settled(Connection& connection, Task<> serving) {
  co_await connection.program_settled();
  co_await serving;
}

}  // namespace

Task<> admit(Connection& connection, std::unique_ptr<Stream> stream, Destination destination) {
  Session& session = connection.session();
  if (const auto* address = destination.host.address()) {
    if (const auto* name = session.name_at(*address)) destination.host = Host(*name);
  }
  if (session.dialer()->settings().parent_proxies.has_one_at(destination)) {
    return stand_in_for_parent(connection, std::move(stream), std::move(destination));
  }
  auto decision = is_internal_site(destination) ? Inspect() : session.decide({destination});
  if (auto* refusal = std::get_if<Refusal>(&decision)) {
    // A captured client has asked nothing yet, so only HTTP can tell it why.
    const auto refuse = connection.intake() == Intake::capture ? refuse_http : refuse_connection;
    return refuse(connection, std::move(stream), std::move(destination), std::move(*refusal));
  }
  const auto& handler = protocol_handlers.at(static_cast<std::size_t>(protocol_of(decision)));
  auto serving = handler.serve(connection, std::move(stream), std::move(destination));
  // Inspection waits later, so that the look-up runs alongside its handshake.
  if (handler.protocol == Protocol::http) return serving;
  return once_program_is_settled(connection, std::move(serving));
}

}  // namespace postern
