#include "proxy/core/names/destination.hpp"

#include "proxy/core/text.hpp"

namespace postern {

Result<Host> Host::parse(std::string_view untrusted) {
  if (untrusted.contains(':')) {
    if (untrusted.starts_with('[') && untrusted.ends_with(']')) {
      untrusted = untrusted.substr(1, untrusted.size() - 2);
    }
    auto address = IpAddress::parse(untrusted);
    if (!address) return pass(address);
    return Host(*address);
  }
  auto name = Hostname::parse(untrusted);
  if (name) return Host(std::move(*name));
  if (const auto address = IpAddress::parse(untrusted)) return Host(*address);
  return pass(name);
}

std::string Host::to_string() const {
  return name() ? name()->to_string() : address()->to_string();
}

std::string Host::to_authority() const {
  return address() && !address()->is_v4() ? fmt::format("[{}]", to_string()) : to_string();
}

Result<Authority> Authority::parse(std::string_view untrusted) {
  const auto colon = untrusted.find(':', untrusted.starts_with('[') ? untrusted.find(']') : 0);
  if (colon != std::string_view::npos && untrusted.find(':', colon + 1) != std::string_view::npos) {
    return fail("'{}' has too many colons; an IPv6 address goes in brackets", printable(untrusted));
  }
  if (untrusted.starts_with('[') && !untrusted.contains(']')) {
    return fail("'{}' lacks its closing bracket", printable(untrusted));
  }
  auto host = Host::parse(untrusted.substr(0, colon));
  if (!host) return pass(host);
  if (colon == std::string_view::npos) return Authority{std::move(*host), std::nullopt};

  const auto digits = untrusted.substr(colon + 1);
  const auto port = parse_integer<std::uint16_t>(digits);
  if (!port || *port == 0) return fail("'{}' is not a port from 1 to 65535", printable(digits, 16));
  return Authority{std::move(*host), port};
}

Result<Destination> Destination::parse(std::string_view untrusted) {
  auto authority = Authority::parse(untrusted);
  if (!authority) return pass(authority);
  if (!authority->port) return fail("'{}' has no port", printable(untrusted));
  return Destination{std::move(authority->host), *authority->port};
}

std::string Destination::to_string() const {
  return fmt::format("{}:{}", host.to_authority(), port);
}

}  // namespace postern
