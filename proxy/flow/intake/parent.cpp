#include "proxy/flow/intake/parent.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/flow/intake/proxy.hpp"
#include "proxy/flow/peek.hpp"

namespace postern {
namespace {

// For a parent whose URL starts with https.
Task<Verdict<>> secure_as_parent(Connection& connection, std::unique_ptr<Stream>& client,
                                 const Destination& parent) {
  auto hello = co_await peek_client_hello(*client);
  if (!hello) co_return pass(hello);
  if (hello->server_name && *hello->server_name != parent.host) {
    co_return std::unexpected(fronting_by_sni(parent, *hello->server_name));
  }
  LeafCache& leaves = connection.live().leaves;
  auto chain = co_await leaves.leaf_for(parent.host);
  if (!chain) {
    co_return refuse(Reason::credential_unavailable, "no certificate: {}", chain.error().message);
  }
  const auto scope = connection.session().id() + " " + parent.to_string();
  auto secured = leaves.tls().accept(std::move(client), **chain, scope, Alpn::http1);
  const auto shaken = co_await within(limits::handshake_time, secured->handshake());
  if (!shaken || !*shaken) {
    co_return refuse(Reason::bad_request,
                     "the client did not finish TLS with its proxy ({}); have it trust Postern's "
                     "CA for that too, or use no proxy",
                     shaken ? shaken->error().message : "it took too long");
  }
  client = std::move(secured);
  co_return {};
}

}  // namespace

Task<> stand_in_for_parent(Connection& connection, std::unique_ptr<Stream> client,
                           Destination parent) {
  if (!connection.note_call_to_parent()) {
    Flow flow = connection.begin_tunnel(std::move(parent));
    Refusal refusal{Reason::bad_request, "this is that proxy already; name the destination"};
    co_return co_await connection.turn_away(flow, *client, std::move(refusal));
  }
  connection.confirm(*client);
  connection.set_intake(Intake::proxy);
  auto patience = connection.session().parting().patience(limits::client_idle_time);
  const auto opening = co_await peek_opening(*client, std::move(patience));
  if (!opening || opening == Opening::need_more) co_return;
  if (opening == Opening::tls) {
    const auto secured = co_await secure_as_parent(connection, client, parent);
    if (!secured) {
      connection.begin_tunnel(std::move(parent)).refuse(secured.error());
      co_return;
    }
  }
  co_await serve_as_proxy(connection, std::move(client));
}

}  // namespace postern
