#include "sandbox-glue/network/refusals.hpp"

#include <linux/filter.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include <array>
#include <cstring>

#include "proxy/io/sockets.hpp"
#include "sandbox-glue/network/netlink.hpp"

namespace postern {
namespace {

constexpr int most_refusals_taken = 1024;

// The kernel's reset has no IP options, and IPv6's raw sockets leave the IP header out.
constexpr std::uint32_t tcp_start_of(int family) {
  return family == AF_INET ? sizeof(iphdr) : 0;
}

// Its reply to a SYN has the sequence number 0.
std::array<sock_filter, 6> only_refusals(std::uint32_t tcp_start) {
  return {{
      {BPF_LD | BPF_B | BPF_ABS, 0, 0, tcp_start + 13},
      {BPF_JMP | BPF_JEQ | BPF_K, 0, 3, TH_RST | TH_ACK},
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, tcp_start + 4},
      {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0},
      {BPF_RET | BPF_K, 0, 0, tcp_start + 2},  // up to the source port
      {BPF_RET | BPF_K, 0, 0, 0},
  }};
}

bool takes_loopback_clients(const inet_diag_msg& listener) {
  const auto& words = listener.id.idiag_src;
  if (listener.idiag_family == AF_INET) return words[0] == 0 || words[0] == htonl(INADDR_LOOPBACK);
  if (words[0] != 0 || words[1] != 0) return false;
  if (words[2] == 0) return words[3] == 0 || words[3] == htonl(1);
  return words[2] == htonl(0xffff) && (words[3] == 0 || words[3] == htonl(INADDR_LOOPBACK));
}

}  // namespace

UniqueFd watch_refusals(int family) {
  constexpr int flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
  UniqueFd watch(::socket(family, SOCK_RAW | flags, IPPROTO_TCP));
  auto filter = only_refusals(tcp_start_of(family));
  const sock_fprog program{filter.size(), filter.data()};
  SocketAddress source({IpAddress::parse(family == AF_INET ? "127.0.0.1" : "::1").value(), 0});
  if (::setsockopt(watch.get(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0 &&
      ::connect(watch.get(), source.get(), source.length) == 0) {
    return watch;
  }
  return UniqueFd(::socket(AF_UNIX, SOCK_DGRAM | flags, 0));
}

std::set<std::uint16_t> take_refused_ports(int watch, int family) {
  const auto tcp_start = tcp_start_of(family);
  std::set<std::uint16_t> ports;
  std::array<std::uint8_t, sizeof(iphdr) + 2> packet{};
  for (int taken = 0; taken < most_refusals_taken; ++taken) {
    if (::recv(watch, packet.data(), packet.size(), 0) != ssize_t{tcp_start} + 2) break;
    ports.insert(static_cast<std::uint16_t>(packet[tcp_start] << 8U | packet[tcp_start + 1]));
  }
  return ports;
}

std::set<std::uint16_t> listening_loopback_ports() {
  std::set<std::uint16_t> ports;
  auto kernel = NetlinkSocket::open(NETLINK_SOCK_DIAG);
  if (!kernel) return ports;
  for (const int family : {AF_INET, AF_INET6}) {
    const inet_diag_req_v2 request{.sdiag_family = static_cast<std::uint8_t>(family),
                                   .sdiag_protocol = IPPROTO_TCP,
                                   .idiag_states = 1U << TCP_LISTEN};
    const auto bodies = kernel->dump(SOCK_DIAG_BY_FAMILY, bytes_of(request));
    if (!bodies) continue;
    for (const auto& body : *bodies) {
      inet_diag_msg listener{};
      if (body.size() < sizeof listener) continue;
      std::memcpy(&listener, body.data(), sizeof listener);
      if (takes_loopback_clients(listener)) ports.insert(ntohs(listener.id.idiag_sport));
    }
  }
  return ports;
}

}  // namespace postern
