#include "sandbox-glue/network/capture.hpp"

#include <fcntl.h>
#include <netinet/in.h>

#include "proxy/io/sockets.hpp"

namespace postern {

Result<> write_kernel_setting(const std::string& path, std::string_view value) {
  const UniqueFd file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!file || ::write(file.get(), value.data(), value.size()) < 0) {
    return fail_errno("cannot write {}", path);
  }
  return {};
}

Result<CaptureSockets> open_capture_sockets(const IpAddress& address) {
  auto tcp = listen_tcp({address, sandbox_capture_port});
  if (!tcp) return pass(tcp);
  auto dns_udp = bind_udp({address, standard_dns_port});
  if (!dns_udp) return pass(dns_udp);
  auto dns_tcp = listen_tcp({address, standard_dns_port});
  if (!dns_tcp) return pass(dns_tcp);
  return CaptureSockets{std::move(*tcp), std::move(*dns_udp), std::move(*dns_tcp)};
}

Result<CaptureSockets> capture_own_traffic(NetlinkSocket& netfilter) {
  auto sockets = open_capture_sockets(IpAddress::from_v4(INADDR_LOOPBACK));
  if (!sockets) return sockets;
  if (auto done = redirect_own_traffic(netfilter); !done) return pass(done);
  return sockets;
}

}  // namespace postern
