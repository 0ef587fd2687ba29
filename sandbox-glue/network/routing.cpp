#include "sandbox-glue/network/routing.hpp"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>

#include "sandbox-glue/network/nftables.hpp"

namespace postern {
namespace {

constexpr int loopback_index = 1;
// 192.0.0.8, the dummy address of RFC 7600. With loopback addresses alone, `getaddrinfo` would
// conclude that there is no IPv4.
constexpr std::uint32_t namespace_address = 0xc0000008;

// `route` is an `rtmsg` with any destination after it.
Result<> route_to_loopback(const std::string& route) {
  constexpr int flags = NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE;
  const ifaddrmsg address{AF_INET, 32, 0, RT_SCOPE_UNIVERSE, loopback_index};
  return change_routing(
      {{RTM_NEWADDR, flags, bytes_of(address) + netlink_be32(IFA_LOCAL, namespace_address)},
       {RTM_NEWROUTE, flags,
        route + netlink_attribute(RTA_OIF, bytes_of(loopback_index)) +
            netlink_be32(RTA_PREFSRC, namespace_address)}},
      "add a route");
}

}  // namespace

Result<> change_routing(const std::vector<NetlinkMessage>& messages, std::string_view purpose) {
  auto socket = NetlinkSocket::open(NETLINK_ROUTE);
  const auto done = socket ? socket->request(messages) : pass(socket);
  if (!done) return fail("cannot {}: {}", purpose, done.error().message);
  return {};
}

Result<> bring_link_up(int index) {
  const ifinfomsg link{.ifi_index = index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
  return change_routing({{RTM_NEWLINK, NLM_F_ACK, bytes_of(link)}},
                        index == loopback_index ? "bring lo up" : "bring the interface up");
}

Result<> bring_loopback_up() {
  return bring_link_up(loopback_index);
}

Result<> redirect_own_traffic(NetlinkSocket& netfilter) {
  const std::vector<NatRule> rules{
      NatRule().to_network(INADDR_LOOPBACK, 8).accept(),
      NatRule()
          .protocol(IPPROTO_UDP)
          .to_port(standard_dns_port)
          .send_to(INADDR_LOOPBACK, standard_dns_port),
      NatRule()
          .protocol(IPPROTO_TCP)
          .to_port(standard_dns_port)
          .send_to(INADDR_LOOPBACK, standard_dns_port),
      NatRule().to_network(namespace_address, 32).accept(),
      NatRule().protocol(IPPROTO_TCP).send_to(INADDR_LOOPBACK, sandbox_capture_port),
      // The sender gets EPERM, so a QUIC client turns to TCP at once.
      NatRule().drop()};
  if (auto done = install_nat_rules(netfilter, NatHook::output, rules); !done) return done;
  return route_to_loopback(bytes_of(rtmsg{.rtm_family = AF_INET,
                                          .rtm_table = RT_TABLE_MAIN,
                                          .rtm_protocol = RTPROT_STATIC,
                                          .rtm_scope = RT_SCOPE_LINK,
                                          .rtm_type = RTN_UNICAST}));
}

Result<> take_network_as_local(std::uint32_t address, std::uint8_t prefix) {
  const rtmsg route{.rtm_family = AF_INET,
                    .rtm_dst_len = prefix,
                    .rtm_table = RT_TABLE_LOCAL,
                    .rtm_protocol = RTPROT_STATIC,
                    .rtm_scope = RT_SCOPE_HOST,
                    .rtm_type = RTN_LOCAL};
  return route_to_loopback(bytes_of(route) + netlink_be32(RTA_DST, address));
}

}  // namespace postern
