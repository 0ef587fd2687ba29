#include "proxy/flow/intake/capture.hpp"

#include <netinet/in.h>

#include "proxy/flow/admission.hpp"
#include "proxy/flow/peek.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {
namespace {

std::optional<Endpoint> original_destination(int socket) {
  constexpr int so_original_dst = 80;  // <linux/netfilter_ipv4.h> clashes with the C library
  SocketAddress address;
  if (::getsockopt(socket, SOL_IP, so_original_dst, address.get(), &address.length) != 0) {
    // Nothing redirected it, as with `run --no-capture --host-port`.
    return local_endpoint(socket);
  }
  return endpoint_of(address.get());
}

}  // namespace

Task<> serve_captured_client(LiveSession& live, UniqueFd socket) {
  const auto original = original_destination(socket.get());
  return serve_captured_stream(live, std::make_unique<Socket>(std::move(socket)), original);
}

Task<> serve_captured_stream(LiveSession& live, std::unique_ptr<Stream> client,
                             std::optional<Endpoint> original) {
  Connection connection(live, Intake::capture, "");
  if (!original) {
    connection.begin_tunnel(std::nullopt)
        .refuse({Reason::bad_request, "the connection's destination is unknown"});
    co_return;
  }
  Destination destination{Host(original->address), original->port};
  if (NameTable::is_synthetic(original->address) &&
      live.session.names().find(original->address) == nullptr) {
    // The address is the shared one, or a resumed guest remembers what another session answered.
    auto name = co_await peek_name(*client);
    if (!name || name->name() == nullptr) {
      const bool shared = original->address == NameTable::shared_address();
      connection.begin_tunnel(destination)
          .refuse({Reason::not_allowed,
                   shared ? "too many names were looked up, so this one needs a rule that names it"
                          : "no name has that address; look the name up again"});
      client->socket().reset_on_close();
      co_return;
    }
    destination.host = std::move(*name);
  }
  co_await admit(connection, std::move(client), std::move(destination));
}

}  // namespace postern
