#include "sandbox-glue/network/tap.hpp"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <bit>
#include <tuple>

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/wire/dhcp.hpp"
#include "sandbox-glue/network/nftables.hpp"

namespace postern {
namespace {

constexpr std::string_view usual_tap_address = "172.16.0.1/30";
// Always the same, since a restored guest remembers its gateway's.
constexpr std::string_view tap_hardware_address{"\x06\x00\xac\x10\x00\x01", 6};

ifreq request_about(const std::string& interface) {
  ifreq request{};
  interface.copy(request.ifr_name, sizeof request.ifr_name - 1);
  return request;
}

// A setting that is right already needs no writable /proc/sys.
Result<> require_network_setting(const std::string& name, std::string_view value) {
  const auto path = "/proc/sys/net/" + name;
  if (trim(read_file(path).value_or("")) == value) return {};
  return write_kernel_setting(path, value);
}

std::optional<TapAddress> primary_address_of(const std::string& interface) {
  const UniqueFd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq address = request_about(interface);
  ifreq mask = request_about(interface);
  if (::ioctl(socket.get(), SIOCGIFADDR, &address) != 0 ||
      ::ioctl(socket.get(), SIOCGIFNETMASK, &mask) != 0) {
    return std::nullopt;
  }
  const int prefix = std::popcount(endpoint_of(&mask.ifr_netmask)->address.v4());
  return TapAddress{endpoint_of(&address.ifr_addr)->address, static_cast<std::uint8_t>(prefix)};
}

Result<TapAddress> give_tap_address(const std::string& name, std::optional<TapAddress> wanted) {
  if (const auto present = primary_address_of(name)) {
    if (!wanted || wanted->address == present->address) return *present;
    return fail("{} has the address {} already", name, present->address.to_string());
  }
  const TapAddress chosen = wanted.value_or(*TapAddress::parse(usual_tap_address));
  const ifaddrmsg header{AF_INET, chosen.prefix, 0, RT_SCOPE_UNIVERSE,
                         ::if_nametoindex(name.c_str())};
  auto added = change_routing({{RTM_NEWADDR, NLM_F_ACK | NLM_F_CREATE,
                                bytes_of(header) + netlink_be32(IFA_LOCAL, chosen.address.v4())}},
                              "give the tap its address");
  if (!added) return pass(added);
  return chosen;
}

// Empty if another server has the port.
Result<UniqueFd> open_dhcp_socket(const std::string& tap) {
  UniqueFd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const auto set = [&socket](int option, int value) {
    return ::setsockopt(socket.get(), SOL_SOCKET, option, &value, sizeof value) == 0;
  };
  constexpr int queue_bytes = 16 * 1024;  // so that little of a flood is left when it ends
  SocketAddress any(Endpoint{IpAddress::from_v4(INADDR_ANY), dhcp_server_port});
  // A tap leaves checksums for the guest to finish, and some clients' raw sockets drop those.
  if (socket && set(SO_BROADCAST, 1) && set(SO_NO_CHECK, 1) && set(SO_RCVBUF, queue_bytes) &&
      ::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, tap.data(),
                   static_cast<socklen_t>(tap.size())) == 0 &&
      ::bind(socket.get(), any.get(), any.length) == 0) {
    return socket;
  }
  if (errno == EADDRINUSE) return UniqueFd();
  return fail_errno("cannot listen for DHCP on {}", tap);
}

Result<> close_tap_to_all_else(const std::string& name) {
  auto done = require_network_setting(fmt::format("ipv4/conf/{}/forwarding", name), "0");
  if (done && ::access("/proc/sys/net/ipv6", F_OK) == 0) {
    done = require_network_setting(fmt::format("ipv6/conf/{}/disable_ipv6", name), "1");
  }
  // Or a refused sender would wait in vain once the kernel has answered a few.
  std::ignore = require_network_setting("ipv4/icmp_ratemask", "0");
  return done;
}

}  // namespace

Result<TapAddress> TapAddress::parse(std::string_view text) {
  const auto parts = split(text, '/');
  const auto address = IpAddress::parse(parts.front());
  const auto prefix = parse_integer<std::uint8_t>(parts.back());
  if (parts.size() != 2 || !address || !address->is_v4() || !prefix || *prefix < 8 ||
      *prefix > 31) {
    return fail("a tap's address is IPv4 with a prefix of 8 to 31, such as {}", usual_tap_address);
  }
  return TapAddress{*address, *prefix};
}

std::string TapAddress::to_string() const {
  return fmt::format("{}/{}", address.to_string(), prefix);
}

Result<> check_tap_name(std::string_view name) {
  if (!name.empty() && name.size() < IFNAMSIZ && is_alnum(name.front()) &&
      is_alnum_or("-_.", name)) {
    return {};
  }
  return fail("a tap's name is up to 15 letters, digits, '.', '_' and '-', such as tap0");
}

Result<> make_tap(const std::string& name) {
  const UniqueFd device(::open("/dev/net/tun", O_RDWR | O_CLOEXEC));
  if (!device) return fail_errno("cannot open /dev/net/tun");
  ifreq request = request_about(name);
  request.ifr_flags = IFF_TAP | IFF_NO_PI;
  if (::ioctl(device.get(), TUNSETIFF, &request) != 0)
    return fail_errno("cannot make the tap {}", name);
  const ifinfomsg link{.ifi_index = static_cast<int>(::if_nametoindex(name.c_str()))};
  auto done =
      change_routing({{RTM_NEWLINK, NLM_F_ACK,
                       bytes_of(link) + netlink_attribute(IFLA_ADDRESS, tap_hardware_address)}},
                     "give the tap its hardware address");
  // Last, so that a kill leaves no tap that is half made.
  if (done && ::ioctl(device.get(), TUNSETPERSIST, 1) != 0)
    return fail_errno("cannot keep the tap {}", name);
  return done;
}

Result<TapCapture> capture_tap_traffic(NetlinkSocket& netfilter, const std::string& name,
                                       std::optional<TapAddress> wanted) {
  auto gateway = give_tap_address(name, wanted);
  if (!gateway) return pass(gateway);
  auto sockets = open_capture_sockets(gateway->address);
  if (!sockets) return pass(sockets);
  if (auto closed = close_tap_to_all_else(name); !closed) return pass(closed);

  TapCapture capture{std::move(*sockets)};
  if (TapAddress::parse(gateway->to_string())) {
    auto dhcp = open_dhcp_socket(name);
    if (!dhcp) return pass(dhcp);
    capture.dhcp = std::move(*dhcp);
  }

  const std::uint32_t own = gateway->address.v4();
  // The gateway is no exception, so nothing else that listens in the namespace can be reached.
  std::vector<NatRule> rules{
      NatRule().protocol(IPPROTO_UDP).to_port(standard_dns_port).send_to(own, standard_dns_port),
      NatRule().protocol(IPPROTO_TCP).to_port(standard_dns_port).send_to(own, standard_dns_port),
      NatRule().protocol(IPPROTO_TCP).send_to(own, sandbox_capture_port)};
  if (capture.dhcp) {
    capture.gateway = *gateway;
    const auto dhcp = NatRule().protocol(IPPROTO_UDP).to_port(dhcp_server_port);
    rules.push_back(NatRule(dhcp).to_network(limited_broadcast_address, 32).accept());
    rules.push_back(NatRule(dhcp).to_network(own, 32).accept());
  }
  rules.push_back(NatRule().reject());
  if (auto done = install_nat_rules(netfilter, NatHook::prerouting, rules); !done) {
    return fail("cannot install the nftables rules: {}", done.error().message);
  }
  if (auto up = bring_link_up(static_cast<int>(::if_nametoindex(name.c_str()))); !up) {
    return pass(up);
  }
  return capture;
}

}  // namespace postern
