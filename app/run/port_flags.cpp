#include "app/run/port_flags.hpp"

#include <netinet/in.h>

#include <algorithm>

#include "proxy/core/text.hpp"
#include "sandbox-glue/network/sandbox_network.hpp"

namespace postern {
namespace {

// With the four other exits, as many descriptors as one message carries.
constexpr std::size_t max_host_ports = 12;

Result<std::uint16_t> parse_sandbox_port(std::string_view text) {
  const auto port = parse_integer<std::uint16_t>(text);
  if (!port || *port == 0) return fail("'{}' is not a port from 1 to 65535", printable(text, 80));
  if (is_taken_in_sandbox(*port)) return fail("Postern has port {} in the sandbox", *port);
  return *port;
}

Result<PublishedPort> parse_published_port(std::string_view text) {
  const auto parts = split(text, ':');
  const auto on_host = parse_integer<std::uint16_t>(parts.front());
  if (parts.size() > 2 || !on_host) {
    return fail("'{}' is not PORT or HOST_PORT:PORT; the address is always 127.0.0.1",
                printable(text, 80));
  }
  auto in_sandbox = parse_sandbox_port(parts.back());
  if (!in_sandbox) return pass(in_sandbox);
  return PublishedPort{*on_host, *in_sandbox};
}

}  // namespace

Result<PortFlags> PortFlags::parse(const std::vector<std::string>& publish,
                                   const std::vector<std::string>& host_port) {
  PortFlags flags;
  const auto is_host_port = [&flags](std::uint16_t port) {
    return std::ranges::find(flags.host_ports, port) != flags.host_ports.end();
  };
  for (const auto& text : host_port) {
    const auto port = parse_sandbox_port(text);
    if (!port) return fail("--host-port: {}", port.error().message);
    if (!is_host_port(*port)) flags.host_ports.push_back(*port);
  }
  if (flags.host_ports.size() > max_host_ports) {
    return fail("--host-port can name up to {} ports", max_host_ports);
  }
  for (const auto& text : publish) {
    const auto port = parse_published_port(text);
    if (!port) return fail("--publish: {}", port.error().message);
    if (is_host_port(port->in_sandbox)) {
      return fail("--publish and --host-port both name port {} of the sandbox", port->in_sandbox);
    }
    flags.published.push_back(*port);
  }
  return flags;
}

std::vector<Rule> PortFlags::rules() const {
  std::vector<Rule> allowed;
  allowed.reserve(host_ports.size());
  for (const auto port : host_ports) {
    allowed.push_back({.host = {Host(IpAddress::from_v4(INADDR_LOOPBACK)), false, port},
                       .protocol = Protocol::tcp,
                       .source = "--host-port"});
  }
  return allowed;
}

}  // namespace postern
