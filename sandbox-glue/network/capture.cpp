#include "sandbox-glue/network/capture.hpp"

#include <netinet/in.h>

#include "proxy/io/sockets.hpp"

namespace postern {

Result<CaptureSockets> open_capture_sockets(const IpAddress& address, CapturePorts ports) {
  auto tcp = listen_tcp({address, ports.tcp});
  if (!tcp) return pass(tcp);
  auto dns_udp = bind_udp({address, ports.dns});
  if (!dns_udp) return pass(dns_udp);
  auto dns_tcp = listen_tcp({address, ports.dns});
  if (!dns_tcp) return pass(dns_tcp);
  return CaptureSockets{std::move(*tcp), std::move(*dns_udp), std::move(*dns_tcp)};
}

RedirectPorts ports_of(const CaptureSockets& sockets) {
  const auto port = [](const UniqueFd& socket) { return local_endpoint(socket.get())->port; };
  return {port(sockets.tcp), port(sockets.dns_udp), port(sockets.dns_tcp)};
}

Result<CaptureSockets> capture_own_traffic(NetlinkSocket& netfilter, CapturePorts ports) {
  auto sockets = open_capture_sockets(IpAddress::from_v4(INADDR_LOOPBACK), ports);
  if (!sockets) return sockets;
  if (auto done = redirect_own_traffic(netfilter, ports_of(*sockets)); !done) return pass(done);
  return sockets;
}

}  // namespace postern
