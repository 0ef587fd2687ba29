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
    auto local = local_endpoint(socket);
    // A host's port has one rule, by whichever loopback address it is reached.
    if (local && !local->address.is_v4()) local->address = IpAddress::from_v4(INADDR_LOOPBACK);
    return local;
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
  connection.look_up_program(*client, original);
  Destination destination{Host(original->address), original->port};
  const NameTable& names = live.session.names();
  if (names.is_synthetic(original->address) && live.session.name_at(original->address) == nullptr) {
    // The address is the shared one, or a resumed guest remembers what another session answered.
    auto name = co_await peek_name(*client);
    if (!name || name->name() == nullptr) {
      co_await connection.program_settled();
      const bool shared = original->address == names.shared_address();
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
