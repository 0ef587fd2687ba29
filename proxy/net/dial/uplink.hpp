// Connections by way of a parent proxy.
#pragma once

#include "proxy/net/dial/resolver.hpp"
#include "proxy/net/tls/context.hpp"

namespace postern {

enum class Cargo { plain_http, other };

// Null if the destination is to be dialled directly: it is an exception, or its meaning is this
// host's own (`network.hosts`, `localhost`, a non-public address).
const ParentProxy* parent_for(const NetworkSettings& network, const Destination& destination,
                              Cargo cargo);

// The value of Proxy-Authorization, which is empty if the parent needs no login.
Secret proxy_authorization(const ParentProxy& parent);

struct Uplink {
  std::unique_ptr<Stream> stream;
  IpAddress parent_address;
};

// A connection to the parent itself, under verified TLS for an `https` one.
Task<Result<Uplink>> connect_to_parent(const ParentProxy& parent, Resolver& resolver,
                                       ClientTls& tls);
// A tunnel through it, by CONNECT or SOCKS5. The parent is given the name.
Task<Result<Uplink>> tunnel_through(const ParentProxy& parent, Destination destination,
                                    Resolver& resolver, ClientTls& tls);

}  // namespace postern
