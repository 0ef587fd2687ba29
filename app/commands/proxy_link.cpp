#include "app/commands/proxy_link.hpp"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "app/config/config.hpp"
#include "proxy/core/c_ptr.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/net/dial/uplink.hpp"
#include "sandbox-glue/launch/init.hpp"
#include "sandbox-glue/network/sandbox_network.hpp"

namespace postern {

std::optional<std::string> usual_proxy() {
  for (const char* name : {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"}) {
    if (const auto value = environment_value(name); !value.empty()) return std::string(value);
  }
  std::error_code ignored;
  if (std::filesystem::exists(sandbox_init_path, ignored)) return std::string(sandbox_proxy_url);
  return std::nullopt;
}

Result<ProxyLink> dial_proxy_listener(const std::string& where) {
  if (where.starts_with('/') || where.starts_with("./")) {
    auto socket = connect_unix(where);
    if (!socket) return pass(socket);
    ::fcntl(socket->get(), F_SETFL, 0);
    return ProxyLink{std::move(*socket), {}};
  }
  auto proxy = ParentProxy::from_url(where);
  if (!proxy) return fail("the proxy's URL: {}", proxy.error().message);
  if (proxy->kind != ParentProxy::Kind::http) {
    return fail("the proxy's URL must start with http://; every listener of Postern takes that");
  }
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int failure = ::getaddrinfo(proxy->address.host.to_string().c_str(),
                                    std::to_string(proxy->address.port).c_str(), &hints, &first);
  const auto name = proxy->address.to_string();
  if (failure != 0) return fail("cannot look up the proxy {}: {}", name, ::gai_strerror(failure));
  const CPtr<addrinfo, ::freeaddrinfo> addresses(first);
  for (const auto* entry = first; entry != nullptr; entry = entry->ai_next) {
    UniqueFd socket(::socket(entry->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (socket && ::connect(socket.get(), entry->ai_addr, entry->ai_addrlen) == 0) {
      const int on = 1;
      ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
      return ProxyLink{std::move(socket), proxy_authorization(*proxy)};
    }
  }
  return fail_errno("cannot connect to the proxy {}", name);
}

}  // namespace postern
