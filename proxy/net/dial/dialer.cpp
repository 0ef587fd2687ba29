#include "proxy/net/dial/dialer.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/latency.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/net/dial/connector.hpp"
#include "proxy/net/dial/uplink.hpp"
#include "proxy/policy/address_guard.hpp"

namespace postern {
namespace {

const Grant* stand_in_for(const Grant& grant, const Host& host) {
  const auto found = std::ranges::find_if(
      grant.stand_ins(), [&host](const Grant& other) { return other.destination().host == host; });
  return found == grant.stand_ins().end() ? nullptr : &*found;
}

// Names the full names that a short one was not tried as.
std::string untried_names(const Grant& grant, const std::vector<Hostname>& search_domains) {
  const Hostname* name = grant.destination().host.name();
  if (name == nullptr || name->to_string().contains('.')) return "";
  std::vector<std::string> untried;
  for (const Hostname& domain : search_domains) {
    const auto full = completed_by(*name, domain);
    if (full && stand_in_for(grant, Host(*full)) == nullptr) untried.push_back(full->to_string());
  }
  if (untried.empty()) return "";
  return fmt::format("; if it is short for {}, allow that name too", join(untried, " or "));
}

// Under its own name a parent is stood in for. Under another, a tunnel to it would lead anywhere.
Task<Verdict<>> check_is_no_parent(const Grant& grant, const std::vector<IpAddress>& addresses,
                                   const ParentProxies& parents, Resolver& resolver) {
  if (!is_tunnel(grant.protocol())) co_return {};
  const std::array both{&parents.for_the_rest, &parents.for_plain_http};
  for (const auto* parent : both) {
    if (!*parent || (*parent)->address.port != grant.destination().port) continue;
    const Destination& place = (*parent)->address;
    const auto own = co_await within(limits::parent_lookup_time, resolver.search(place.host));
    if (!own || !*own || std::ranges::find_first_of(addresses, **own) == addresses.end()) continue;
    co_return refuse(Reason::private_address,
                     "{} is the parent proxy, to which no rule opens a tunnel; have the tool call "
                     "it {}, or use no proxy",
                     grant.destination().to_string(), place.to_string());
  }
  co_return {};
}

}  // namespace

Dialer::Dialer(const NetworkSettings& settings, std::string system_roots_pem,
               std::vector<Endpoint> own_sockets, ResolverFiles resolver_files)
    : resolver_(settings, std::move(resolver_files)),
      tls_(std::move(system_roots_pem.append("\n").append(settings.extra_roots_pem))),
      settings_(settings),
      own_sockets_(std::move(own_sockets)) {
  std::ranges::sort(own_sockets_, {}, &Endpoint::port);
}

void Dialer::change_own_sockets(const std::vector<Endpoint>& added,
                                const std::vector<Endpoint>& removed) {
  change_endpoints(own_sockets_, added, removed);
  std::ranges::sort(own_sockets_, {}, &Endpoint::port);
}

Verdict<> Dialer::refresh_host_addresses() {
  const auto now = Clock::now();
  if (now < host_addresses_expire_) return {};
  auto listed = list_host_addresses();
  if (!listed) return refuse(Reason::connect_failed, "{}", listed.error().message);
  host_addresses_ = std::move(*listed);
  host_addresses_expire_ = now + std::chrono::seconds(1);
  return {};
}

Verdict<> Dialer::check(const Grant& grant, const IpAddress& address) {
  // An earlier list will do for a connection that is already open.
  if (auto listed = refresh_host_addresses(); !listed && host_addresses_.empty()) return listed;
  const auto on_that_port =
      std::ranges::equal_range(own_sockets_, grant.destination().port, {}, &Endpoint::port);
  return check_address(
      grant, address,
      {settings_.private_ranges, host_addresses_, on_that_port, settings_.closed_ranges});
}

Verdict<> Dialer::check(const Grant& grant, const Host& host, const IpAddress& address) {
  auto checked = check(grant, address);
  if (host == grant.destination().host) return checked;
  const Grant* other = stand_in_for(grant, host);
  if (other == nullptr) return refuse(Reason::revoked, "{} is not allowed", host.to_string());
  // The rules of either name may open the address.
  return checked || !check(*other, address) ? checked : Verdict<>();
}

Verdict<> Dialer::check(const Grant& grant, const Peer& peer) {
  if (peer.via_parent()) return {};
  return peer.stand_in_ ? check(grant, *peer.stand_in_, peer.address())
                        : check(grant, peer.address());
}

bool Dialer::reaches_all_of(const Grant& grant, const Reach& earlier) const {
  const auto has_all = [](const std::vector<Cidr>& ranges, const std::vector<Cidr>& wanted) {
    const auto is_there = [&ranges](const Cidr& range) { return is_among(ranges, range); };
    return ranges == wanted || std::ranges::all_of(wanted, is_there);
  };
  const NetworkSettings& before = earlier.dialer->settings_;
  const auto still_stands_in = [&](const Grant& other) {
    const Grant* now = stand_in_for(grant, other.destination().host);
    return now != nullptr && has_all(now->addresses(), other.addresses());
  };
  return has_all(grant.addresses(), earlier.granted) &&
         std::ranges::all_of(earlier.stand_ins, still_stands_in) &&
         has_all(settings_.private_ranges, before.private_ranges) &&
         has_all(before.closed_ranges, settings_.closed_ranges);
}

Verdict<> Dialer::keep_permitted(const Grant& grant, const Host& host,
                                 std::vector<IpAddress>& addresses) {
  Verdict<> last_refusal;
  std::erase_if(addresses, [&](const IpAddress& address) {
    auto checked = check(grant, host, address);
    const bool refused = !checked;
    if (refused) last_refusal = std::move(checked);
    return refused;
  });
  if (addresses.empty()) return last_refusal;
  return {};
}

Verdict<> Dialer::check_known_addresses(const Grant& grant) {
  auto known = resolver_.known_addresses(grant.destination().host);
  if (!known) return {};
  return keep_permitted(grant, grant.destination().host, *known);
}

Task<Verdict<Dialled>> Dialer::dial(const LoggedGrant& grant) {
  const auto* parent = parent_for(settings_, grant.destination(), Cargo::other);
  return parent != nullptr ? dial_by_parent(grant, *parent, true) : dial_directly(grant);
}

Task<Verdict<Dialled>> Dialer::dial_plain_http(const LoggedGrant& grant) {
  const auto* parent = parent_for(settings_, grant.destination(), Cargo::plain_http);
  if (parent == nullptr) return dial_directly(grant);
  // Most HTTP proxies refuse CONNECT to port 80.
  return dial_by_parent(grant, *parent, parent->kind == ParentProxy::Kind::socks5);
}

// The parent looks the name up, and may take any of its addresses. Where this host can look it up
// too, every one must be permitted. Where it can't, the parent's own rules are the guard.
Task<Verdict<>> Dialer::check_for_parent(const LoggedGrant& grant) {
  const Host& host = grant.destination().host;
  const auto found = co_await within(limits::parent_lookup_time, resolver_.resolve(host));
  if (!found || !*found) co_return {};
  if (auto listed = refresh_host_addresses(); !listed) co_return listed;
  for (const auto& address : **found) {
    if (auto checked = check(grant, address); !checked) co_return checked;
  }
  co_return co_await check_is_no_parent(grant, **found, settings_.parent_proxies, resolver_);
}

Task<Verdict<Dialled>> Dialer::dial_by_parent(const LoggedGrant& grant, const ParentProxy& parent,
                                              bool tunnel) {
  auto checked = co_await check_for_parent(grant);
  if (!checked) co_return pass(checked);
  const Destination& destination = grant.destination();
  auto connecting = tunnel ? tunnel_through(parent, destination, resolver_, tls_)
                           : connect_to_parent(parent, resolver_, tls_);
  const Stopwatch stopwatch(&Latencies::connect);
  auto uplink = co_await connecting;
  if (!uplink) {
    co_return refuse(Reason::connect_failed, "cannot connect to {}: {}", destination.to_string(),
                     uplink.error().message);
  }
  Dialled dialled{std::move(uplink->stream), Peer(destination, uplink->parent_address)};
  dialled.peer.via_parent_ = true;
  if (!tunnel) dialled.proxy_authorization = proxy_authorization(parent);
  co_return dialled;
}

Task<Verdict<Dialled>> Dialer::dial_directly(const LoggedGrant& grant) {
  const Host& host = grant.destination().host;
  std::vector<Host> others;
  others.reserve(grant.stand_ins().size());
  for (const Grant& other : grant.stand_ins()) others.push_back(other.destination().host);
  Stopwatch stopwatch(&Latencies::lookup);
  auto found = co_await resolver_.resolve_among(host, others);
  stopwatch.stop();
  if (!found) {
    co_return refuse(Reason::dns_failed, "{} can't be looked up: {}{}", host.to_string(),
                     found.error().message, untried_names(grant, resolver_files().search));
  }
  auto dialled = co_await connect(grant, std::move(found->host), std::move(found->addresses));
  for (const Host& other : others) {
    if (dialled || dialled.error().reason != Reason::connect_failed) break;
    if (other.address() == nullptr) continue;
    std::vector<IpAddress> addresses{*other.address()};
    auto second = co_await connect(grant, other, std::move(addresses));
    if (second) dialled = std::move(second);
  }
  co_return dialled;
}

Task<Verdict<Dialled>> Dialer::connect(const LoggedGrant& grant, Host host,
                                       std::vector<IpAddress> addresses) {
  const Destination& destination = grant.destination();
  if (auto listed = refresh_host_addresses(); !listed) co_return pass(listed);
  if (auto permitted = keep_permitted(grant, host, addresses); !permitted)
    co_return pass(permitted);
  auto apart = co_await check_is_no_parent(grant, addresses, settings_.parent_proxies, resolver_);
  if (!apart) co_return pass(apart);
  const Stopwatch stopwatch(&Latencies::connect);
  auto connected = co_await connect_any(std::move(addresses), destination.port);
  if (!connected) {
    co_return refuse(Reason::connect_failed, "cannot connect to {}: {}", destination.to_string(),
                     connected.error().message);
  }
  Dialled dialled{std::move(connected->socket), Peer(destination, connected->address)};
  if (host != destination.host) dialled.peer.stand_in_ = std::move(host);
  co_return dialled;
}

Task<Verdict<DnsRecords>> Dialer::look_up(const LoggedGrant& grant, DnsType type) {
  const std::string name = grant.destination().host.to_string();
  auto records = co_await resolver_.records(name, type);
  if (records) co_return std::move(*records);
  co_return refuse(Reason::dns_failed, "the {} records of {} can't be looked up: {}",
                   looked_up_as(type), name, records.error().message);
}

Task<Verdict<Dialled>> Dialer::dial_verified(const LoggedGrant& grant, Alpn offer,
                                             std::shared_ptr<const ClientIdentity> identity) {
  auto dialled = co_await dial(grant);
  if (!dialled) co_return dialled;
  co_return co_await verify(std::move(*dialled), offer, std::move(identity));
}

Task<Verdict<Dialled>> Dialer::verify(Dialled plain, Alpn offer,
                                      std::shared_ptr<const ClientIdentity> identity) {
  Verdict<Dialled> dialled = std::move(plain);
  const Destination& destination = dialled->peer.destination();
  const Stopwatch stopwatch(&Latencies::handshake);
  auto secured = co_await within(
      limits::handshake_time,
      tls_.connect(std::move(dialled->stream), destination.host, offer, identity.get()));
  if (!secured || !*secured) {
    co_return refuse(Reason::origin_tls_failed, "TLS with {} failed: {}", destination.to_string(),
                     secured ? secured->error().message : "the handshake took too long");
  }
  dialled->speaks_http2 = (**secured)->alpn() == "h2";
  dialled->ignored_alpn = (**secured)->alpn().empty();
  dialled->stream = std::move(**secured);
  dialled->peer.verified_ = true;
  dialled->peer.identity_ = std::move(identity);
  co_return dialled;
}

}  // namespace postern
