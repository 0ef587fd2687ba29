// The only way from a sandbox's flow to the network.
#pragma once

#include "proxy/net/resolver.hpp"
#include "proxy/net/tls_context.hpp"
#include "proxy/policy/grant.hpp"

namespace postern {

// Who is at the other end of a connection. Only the dialer can say that it was verified.
class Peer {
 public:
  const Destination& destination() const { return destination_; }
  const IpAddress& address() const { return address_; }
  // Whether it showed a valid certificate for the destination's host.
  bool verified() const { return verified_; }

 private:
  friend class Dialer;
  Peer(Destination destination, IpAddress address)
      : destination_(std::move(destination)), address_(address) {}

  Destination destination_;
  IpAddress address_;
  bool verified_ = false;
};

struct Dialled {
  std::unique_ptr<Stream> stream;
  Peer peer;
  bool speaks_http2 = false;
};

// An immutable view of the `network` settings.
class Dialer {
 public:
  Dialer(const NetworkSettings& settings, std::string system_roots_pem,
         std::vector<Endpoint> own_sockets);

  // Refuses what `dial` would refuse without a look-up.
  Verdict<> check_known_addresses(const Grant& grant);
  Verdict<> check(const Grant& grant, const IpAddress& address);

  // The grant and the dialer must outlive these.
  Task<Verdict<Dialled>> dial(const Grant& grant);
  Task<Verdict<Dialled>> dial_verified(const Grant& grant, Alpn offer);

 private:
  Verdict<> keep_permitted(const Grant& grant, std::vector<IpAddress>& addresses);
  Verdict<> refresh_host_addresses();

  Resolver resolver_;
  ClientTls tls_;
  std::vector<Cidr> private_ranges_;
  std::vector<Endpoint> own_sockets_;
  std::vector<IpAddress> host_addresses_;
  Clock::time_point host_addresses_expire_;
};

}  // namespace postern
