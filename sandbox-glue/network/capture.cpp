#include "sandbox-glue/network/capture.hpp"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>

#include "proxy/net/sockets.hpp"
#include "sandbox-glue/network/nftables.hpp"

namespace postern {
namespace {

constexpr int loopback_index = 1;
constexpr std::uint16_t standard_dns_port = 53;
// 192.0.0.8, the dummy address of RFC 7600. With loopback addresses alone, `getaddrinfo` would
// conclude that there is no IPv4.
constexpr std::uint32_t namespace_address = 0xc0000008;

Result<> change_routing(const std::vector<NetlinkMessage>& messages, std::string_view purpose) {
  auto socket = NetlinkSocket::open(NETLINK_ROUTE);
  const auto done = socket ? socket->request(messages) : pass(socket);
  if (!done) return fail("cannot {}: {}", purpose, done.error().message);
  return {};
}

Result<> route_everything_to_loopback() {
  constexpr int flags = NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE;
  const ifaddrmsg address{AF_INET, 32, 0, RT_SCOPE_UNIVERSE, loopback_index};
  const rtmsg route{.rtm_family = AF_INET,
                    .rtm_table = RT_TABLE_MAIN,
                    .rtm_protocol = RTPROT_STATIC,
                    .rtm_scope = RT_SCOPE_LINK,
                    .rtm_type = RTN_UNICAST};
  return change_routing(
      {{RTM_NEWADDR, flags, bytes_of(address) + netlink_be32(IFA_LOCAL, namespace_address)},
       {RTM_NEWROUTE, flags,
        bytes_of(route) + netlink_attribute(RTA_OIF, bytes_of(loopback_index)) +
            netlink_be32(RTA_PREFSRC, namespace_address)}},
      "add a default route");
}

std::uint16_t bound_port(const UniqueFd& socket) {
  return local_endpoint(socket.get())->port;
}

}  // namespace

Result<> bring_loopback_up() {
  const ifinfomsg link{.ifi_index = loopback_index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
  return change_routing({{RTM_NEWLINK, NLM_F_ACK, bytes_of(link)}}, "bring lo up");
}

Result<CaptureSockets> capture_own_traffic(NetlinkSocket& netfilter, CapturePorts ports) {
  const auto loopback = IpAddress::from_v4(INADDR_LOOPBACK);
  auto tcp = listen_tcp({loopback, ports.tcp});
  if (!tcp) return pass(tcp);
  auto dns_udp = bind_udp({loopback, ports.dns});
  if (!dns_udp) return pass(dns_udp);
  auto dns_tcp = listen_tcp({loopback, ports.dns});
  if (!dns_tcp) return pass(dns_tcp);

  const std::vector<NatRule> rules{
      NatRule().to_network(INADDR_LOOPBACK, 8).accept(),
      NatRule().protocol(IPPROTO_UDP).to_port(standard_dns_port).redirect(bound_port(*dns_udp)),
      NatRule().protocol(IPPROTO_TCP).to_port(standard_dns_port).redirect(bound_port(*dns_tcp)),
      NatRule().to_network(namespace_address, 32).accept(),
      NatRule().protocol(IPPROTO_TCP).redirect(bound_port(*tcp)),
      // The sender gets EPERM, so a QUIC client turns to TCP at once.
      NatRule().drop()};
  if (auto done = install_nat_rules(netfilter, NatHook::output, rules); !done) return pass(done);
  if (auto done = route_everything_to_loopback(); !done) return pass(done);
  return CaptureSockets{std::move(*tcp), std::move(*dns_udp), std::move(*dns_tcp)};
}

}  // namespace postern
