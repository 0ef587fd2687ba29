#include "app/config/ports.hpp"

#include <netinet/in.h>

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/warnings.hpp"
#include "sandbox-glue/network/sandbox_network.hpp"

namespace postern {
namespace {

Result<std::uint16_t> parse_sandbox_port(std::string_view text) {
  const auto port = parse_integer<std::uint16_t>(text);
  if (!port || *port == 0) return fail("'{}' is not a port from 1 to 65535", printable(text, 80));
  if (is_taken_in_sandbox(*port)) return fail("Postern has port {} in the sandbox", *port);
  return *port;
}

std::unexpected<Error> port_leads_both_ways(std::uint16_t port) {
  return fail("a published port and a host port both name port {} of the sandbox", port);
}

template <class Port>
Result<> add_parsed_port(SandboxPorts& ports, Result<Port> port) {
  if (!port) return pass(port);
  return ports.add(std::move(*port));
}

}  // namespace

Result<PublishedPort> PublishedPort::parse(std::string_view text) {
  const auto parts = split(text, ':');
  const auto on_host = parts.empty() ? std::nullopt : parse_integer<std::uint16_t>(parts.front());
  if (parts.size() > 2 || !on_host) {
    return fail("'{}' is not PORT or HOST_PORT:PORT; the address is always 127.0.0.1",
                printable(text, 80));
  }
  auto in_sandbox = parse_sandbox_port(parts.back());
  if (!in_sandbox) return pass(in_sandbox);
  return PublishedPort{*on_host, *in_sandbox};
}

Result<HostPort> HostPort::parse(std::string_view text, std::string source) {
  auto number = parse_sandbox_port(text);
  if (!number) return pass(number);
  return HostPort{*number, std::move(source)};
}

Rule HostPort::rule() const {
  return {.host = {Host(IpAddress::from_v4(INADDR_LOOPBACK)), false, number},
          .protocol = Protocol::tcp,
          .addresses = {Cidr::parse("::1").value()},  // which is tried second
          .source = source};
}

bool SandboxPorts::has_host_port(std::uint16_t number) const {
  return std::ranges::find(of_host, number, &HostPort::number) != of_host.end();
}

Result<> SandboxPorts::add(PublishedPort port) {
  if (std::ranges::find(published, port) != published.end()) return {};
  if (has_host_port(port.in_sandbox)) return port_leads_both_ways(port.in_sandbox);
  const auto rival = std::ranges::find(published, port.on_host, &PublishedPort::on_host);
  if (port.on_host != 0 && rival != published.end()) {
    return fail("port {} of the host leads to port {} already", port.on_host, rival->in_sandbox);
  }
  if (published.size() == limits::published_ports) {
    return fail("a run can publish up to {} ports", limits::published_ports);
  }
  published.push_back(port);
  return {};
}

Result<> SandboxPorts::add(HostPort port) {
  if (has_host_port(port.number)) return {};
  if (std::ranges::find(published, port.number, &PublishedPort::in_sandbox) != published.end()) {
    return port_leads_both_ways(port.number);
  }
  if (of_host.size() == limits::host_ports) {
    return fail("a run can have up to {} ports of the host", limits::host_ports);
  }
  of_host.push_back(std::move(port));
  return {};
}

Result<> SandboxPorts::add_flags(const std::vector<std::string>& publish,
                                 const std::vector<std::string>& host_port) {
  for (const auto& text : host_port) {
    const auto added = add_parsed_port(*this, HostPort::parse(text, "--host-port"));
    if (!added) return fail("--host-port: {}", added.error().message);
  }
  for (const auto& text : publish) {
    const auto added = add_parsed_port(*this, PublishedPort::parse(text));
    if (!added) return fail("--publish: {}", added.error().message);
  }
  return {};
}

std::vector<Rule> SandboxPorts::rules() const {
  std::vector<Rule> allowed;
  allowed.reserve(of_host.size());
  for (const auto& port : of_host) {
    // A preset's gateway offers only what the preset's own rules allow.
    if (!port.source.starts_with(preset_source_prefix)) allowed.push_back(port.rule());
  }
  return allowed;
}

void read_ports(ConfigReader& reader, const YamlNode& sandbox, SandboxPorts& ports) {
  for (const auto* item : ConfigReader::items(sandbox.find("host_ports"))) {
    const auto added =
        add_parsed_port(ports, HostPort::parse(reader.text(*item), reader.source_of(*item)));
    if (!added) reader.error(*item, "`host_ports`: {}", added.error().message);
  }
  for (const auto* item : ConfigReader::items(sandbox.find("publish"))) {
    const auto added = add_parsed_port(ports, PublishedPort::parse(reader.text(*item)));
    if (!added) reader.error(*item, "`publish`: {}", added.error().message);
  }
}

}  // namespace postern
