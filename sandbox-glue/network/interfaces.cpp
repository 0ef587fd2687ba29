#include "sandbox-glue/network/interfaces.hpp"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/network/netlink.hpp"

namespace postern {
namespace {

std::string netlink_text(std::optional<std::string_view> attribute) {
  const auto bytes = attribute.value_or("");
  return std::string(bytes.substr(0, bytes.find('\0')));
}

// A loaded tunnel module puts one of these into every namespace. They send through the namespace's
// own routes, so they lead nowhere by themselves.
bool is_fallback_tunnel(const NetworkInterface& interface) {
  using NameAndKind = std::pair<std::string_view, std::string_view>;
  constexpr auto fallbacks = std::to_array<NameAndKind>({{"tunl0", "ipip"},
                                                         {"sit0", "sit"},
                                                         {"gre0", "gre"},
                                                         {"gretap0", "gretap"},
                                                         {"erspan0", "erspan"},
                                                         {"ip_vti0", "vti"},
                                                         {"ip6_vti0", "vti6"},
                                                         {"ip6tnl0", "ip6tnl"},
                                                         {"ip6gre0", "ip6gre"}});
  return !interface.tied_to_other_namespace &&
         is_among(fallbacks, NameAndKind(interface.name, interface.kind));
}

}  // namespace

Result<std::vector<NetworkInterface>> list_interfaces() {
  auto socket = NetlinkSocket::open(NETLINK_ROUTE);
  const auto links = socket ? socket->dump(RTM_GETLINK, bytes_of(ifinfomsg{})) : pass(socket);
  if (!links) return fail("cannot list the interfaces: {}", links.error().message);
  std::vector<NetworkInterface> interfaces;
  for (const std::string_view link : *links) {
    ifinfomsg header{};
    if (link.size() < sizeof header) return fail("the list of interfaces is cut short");
    std::memcpy(&header, link.data(), sizeof header);
    const auto attributes = link.substr(sizeof header);
    const auto driver = find_netlink_attribute(attributes, IFLA_LINKINFO).value_or("");
    interfaces.push_back({.name = netlink_text(find_netlink_attribute(attributes, IFLA_IFNAME)),
                          .kind = netlink_text(find_netlink_attribute(driver, IFLA_INFO_KIND)),
                          .flags = header.ifi_flags,
                          .is_ethernet = header.ifi_type == ARPHRD_ETHER,
                          .tied_to_other_namespace =
                              find_netlink_attribute(attributes, IFLA_LINK_NETNSID).has_value()});
  }
  return interfaces;
}

Result<> check_no_other_way_out(const std::vector<NetworkInterface>& interfaces,
                                std::string_view tap) {
  std::vector<std::string> ways;
  for (const auto& interface : interfaces) {
    if (interface.name == tap) {
      if (interface.kind == "tun" && interface.is_ethernet) continue;
      return fail("{} is not a tap device", printable(tap));
    }
    if ((interface.flags & IFF_LOOPBACK) != 0 || is_fallback_tunnel(interface)) continue;
    ways.push_back(printable(interface.name));
  }
  if (ways.empty()) return {};
  return fail("that network namespace has another way out: {}; {}", join(ways, ", "),
              tap.empty() ? "start the container with --network none, or name a guest's tap with "
                            "--tap"
                          : "it may hold only lo and the tap");
}

}  // namespace postern
