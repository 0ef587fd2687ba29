// IP addresses and ranges, in binary.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "proxy/core/result.hpp"

namespace postern {

// IPv4 is held in its IPv6-mapped form, so `::ffff:10.0.0.1` and `10.0.0.1` are one value.
class IpAddress {
 public:
  using Bytes = std::array<std::uint8_t, 16>;

  explicit IpAddress(const Bytes& bytes) : bytes_(bytes) {}
  static IpAddress from_v4(std::uint32_t host_order);
  // Four decimal numbers, or IPv6 without brackets or zone. Every other spelling is refused.
  static Result<IpAddress> parse(std::string_view untrusted);

  bool is_v4() const;
  std::uint32_t v4() const;  // the last four bytes, in host order
  const Bytes& bytes() const { return bytes_; }
  std::string to_string() const;
  auto operator<=>(const IpAddress&) const = default;

 private:
  Bytes bytes_;
};

class Cidr {
 public:
  explicit Cidr(IpAddress only) : base_(only), prefix_(128) {}
  // `10.0.0.0/8`, `fd00::/8`, or one address.
  static Result<Cidr> parse(std::string_view text);

  // An IPv6 range holds no IPv4 address, even `::/0`.
  bool contains(const IpAddress& address) const;
  bool contains(const Cidr& other) const;
  std::string to_string() const;
  bool operator==(const Cidr&) const = default;

 private:
  Cidr(IpAddress base, unsigned prefix) : base_(base), prefix_(prefix) {}
  IpAddress base_;
  unsigned prefix_;  // of the 128 bits
};

struct Endpoint {
  IpAddress address;
  std::uint16_t port;

  // `127.0.0.1:8080` or `[::1]:8080`. Port 0 is accepted, for listeners.
  static Result<Endpoint> parse(std::string_view text);
  std::string to_string() const;
  auto operator<=>(const Endpoint&) const = default;
};

}  // namespace postern
