// The only way from a sandbox's flow to the network.
#pragma once

#include "proxy/net/dial/resolver.hpp"
#include "proxy/net/tls/context.hpp"
#include "proxy/policy/grant.hpp"

namespace postern {

// Who is at the other end of a connection. Only the dialer can say that it was verified.
class Peer {
 public:
  const Destination& destination() const { return destination_; }
  // The parent proxy's, if the connection goes through one.
  const IpAddress& address() const { return address_; }
  bool via_parent() const { return via_parent_; }
  // Which of the grant's `stand_ins` it is, if one.
  const std::optional<Host>& stand_in() const { return stand_in_; }
  // Whether it showed a valid certificate for the destination's host.
  bool verified() const { return verified_; }
  // The client certificate that it could ask for.
  const std::shared_ptr<const ClientIdentity>& identity() const { return identity_; }

 private:
  friend class Dialer;
  Peer(Destination destination, IpAddress address)
      : destination_(std::move(destination)), address_(address) {}

  Destination destination_;
  IpAddress address_;
  std::optional<Host> stand_in_;
  std::shared_ptr<const ClientIdentity> identity_;
  bool verified_ = false;
  bool via_parent_ = false;
};

struct Dialled {
  std::unique_ptr<Stream> stream;
  Peer peer;
  bool speaks_http2 = false;
  bool ignored_alpn = false;  // it finished TLS without choosing a protocol
  // Set if the stream ends at an HTTP parent proxy, which takes full URLs and this login.
  std::optional<Secret> proxy_authorization;
};

// An immutable view of the `network` settings.
class Dialer {
 public:
  Dialer(const NetworkSettings& settings, std::string system_roots_pem,
         std::vector<Endpoint> own_sockets, ResolverFiles resolver_files = {});

  void change_own_sockets(const std::vector<Endpoint>& added, const std::vector<Endpoint>& removed);

  const NetworkSettings& settings() const { return settings_; }
  const ResolverFiles& resolver_files() const { return resolver_.files(); }

  // Refuses what `dial` would refuse without a look-up.
  Verdict<> check_known_addresses(const Grant& grant);
  // Whether the grant permits a connection that is open.
  Verdict<> check(const Grant& grant, const Peer& peer);
  // What a dial that is under way goes by.
  struct Reach {
    std::shared_ptr<const Dialer> dialer;
    std::vector<Cidr> granted;
    std::vector<Grant> stand_ins;
  };
  // Whether the grant permits whichever address that dial may come to.
  bool reaches_all_of(const Grant& grant, const Reach& earlier) const;

  // The grant and the dialer must outlive these.
  Task<Verdict<Dialled>> dial(const LoggedGrant& grant);
  Task<Verdict<DnsRecords>> look_up(const LoggedGrant& grant, DnsType type);
  // For HTTP/1 without TLS.
  Task<Verdict<Dialled>> dial_plain_http(const LoggedGrant& grant);
  Task<Verdict<Dialled>> dial_verified(const LoggedGrant& grant, Alpn offer,
                                       std::shared_ptr<const ClientIdentity> identity = nullptr);
  // For a protocol that speaks before its TLS.
  Task<Verdict<Dialled>> verify(Dialled plain, Alpn offer,
                                std::shared_ptr<const ClientIdentity> identity = nullptr);

 private:
  Task<Verdict<Dialled>> dial_directly(const LoggedGrant& grant);
  Task<Verdict<Dialled>> dial_by_parent(const LoggedGrant& grant, const ParentProxy& parent,
                                        bool tunnel);
  Task<Verdict<>> check_for_parent(const LoggedGrant& grant);
  Verdict<> check(const Grant& grant, const IpAddress& address);
  // `host` is the grant's own, or that of one of its `stand_ins`.
  Task<Verdict<Dialled>> connect(const LoggedGrant& grant, Host host,
                                 std::vector<IpAddress> addresses);
  Verdict<> check(const Grant& grant, const Host& host, const IpAddress& address);
  Verdict<> keep_permitted(const Grant& grant, const Host& host, std::vector<IpAddress>& addresses);
  Verdict<> refresh_host_addresses();

  Resolver resolver_;
  ClientTls tls_;
  NetworkSettings settings_;
  std::vector<Endpoint> own_sockets_;  // by port
  std::vector<IpAddress> host_addresses_;
  Clock::time_point host_addresses_expire_;
};

}  // namespace postern
