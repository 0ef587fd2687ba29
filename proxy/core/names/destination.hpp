// Where a sandbox wants to go. Every intake yields one of these.
#pragma once

#include <optional>
#include <variant>

#include "proxy/core/names/address.hpp"
#include "proxy/core/names/hostname.hpp"

namespace postern {

inline constexpr std::uint16_t http_port = 80;
inline constexpr std::uint16_t https_port = 443;

constexpr bool is_web_port(std::uint16_t port) {
  return port == http_port || port == https_port;
}

class Host {
 public:
  explicit Host(Hostname name) : value_(std::move(name)) {}
  explicit Host(IpAddress address) : value_(address) {}
  // A name, IPv4, or IPv6 with or without brackets.
  static Result<Host> parse(std::string_view untrusted);

  // Exactly one of these is not null.
  const Hostname* name() const { return std::get_if<Hostname>(&value_); }
  const IpAddress* address() const { return std::get_if<IpAddress>(&value_); }

  std::string to_string() const;
  // As it stands in a URL: IPv6 in brackets.
  std::string to_authority() const;
  auto operator<=>(const Host&) const = default;

 private:
  std::variant<Hostname, IpAddress> value_;
};

// `host` or `host:port`, as in a URL or a Host field.
struct Authority {
  Host host;
  std::optional<std::uint16_t> port;

  static Result<Authority> parse(std::string_view untrusted);
};

struct Destination {
  Host host;
  std::uint16_t port;

  static Result<Destination> parse(std::string_view untrusted);  // the port is required
  std::string to_string() const;
  auto operator<=>(const Destination&) const = default;
};

}  // namespace postern
