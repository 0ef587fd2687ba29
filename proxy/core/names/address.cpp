#include "proxy/core/names/address.hpp"

#include <arpa/inet.h>
#include <endian.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr unsigned v4_prefix = 96;
constexpr std::size_t v4_offset = v4_prefix / 8;

IpAddress masked(const IpAddress& address, unsigned prefix) {
  auto bytes = address.bytes();
  for (auto& byte : bytes) {
    const unsigned kept = std::min(prefix, 8U);
    byte &= static_cast<std::uint8_t>(0xff00U >> kept);
    prefix -= kept;
  }
  return IpAddress(bytes);
}

std::uint64_t half_at(const IpAddress& address, std::size_t offset) {
  std::uint64_t half = 0;
  std::memcpy(&half, &address.bytes()[offset], sizeof half);
  return be64toh(half);
}

std::uint64_t high_half(const IpAddress& address) {
  return half_at(address, 0);
}

std::uint64_t low_half(const IpAddress& address) {
  return half_at(address, sizeof(std::uint64_t));
}

unsigned common_prefix(const IpAddress& one, const IpAddress& other) {
  const auto high = static_cast<unsigned>(std::countl_zero(high_half(one) ^ high_half(other)));
  if (high < 64) return high;
  return high + static_cast<unsigned>(std::countl_zero(low_half(one) ^ low_half(other)));
}

}  // namespace

IpAddress IpAddress::from_v4(std::uint32_t host_order) {
  Bytes bytes{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  for (std::size_t index = 0; index < 4; ++index) {
    bytes[v4_offset + index] = static_cast<std::uint8_t>(host_order >> (24 - 8 * index));
  }
  return IpAddress(bytes);
}

Result<IpAddress> IpAddress::parse(std::string_view untrusted) {
  if (!untrusted.contains('\0')) {
    const std::string text(untrusted);
    if (in_addr v4{}; inet_pton(AF_INET, text.c_str(), &v4) == 1) return from_v4(ntohl(v4.s_addr));
    if (Bytes v6{}; inet_pton(AF_INET6, text.c_str(), v6.data()) == 1) return IpAddress(v6);
  }
  return fail("'{}' is not an IP address", printable(untrusted, INET6_ADDRSTRLEN));
}

bool IpAddress::is_v4() const {
  return high_half(*this) == 0 && low_half(*this) >> 32U == 0xffff;
}

std::uint32_t IpAddress::v4() const {
  std::uint32_t value = 0;
  for (std::size_t index = v4_offset; index < bytes_.size(); ++index) {
    value = value << 8U | bytes_[index];
  }
  return value;
}

std::string IpAddress::to_string() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (is_v4()) {
    // Every closing record has one, and `inet_ntop` goes through `sprintf`.
    char* end = text.data();
    for (std::size_t index = v4_offset; index < bytes_.size(); ++index) {
      if (index > v4_offset) *end++ = '.';
      end = std::to_chars(end, end + 3, bytes_[index]).ptr;
    }
  } else {
    inet_ntop(AF_INET6, bytes_.data(), text.data(), text.size());
  }
  return text.data();
}

Result<Cidr> Cidr::parse(std::string_view text) {
  const auto slash = text.find('/');
  auto base = IpAddress::parse(text.substr(0, slash));
  if (!base) return pass(base);
  if (slash == std::string_view::npos) return Cidr(*base);

  const unsigned skipped = text.contains(':') ? 0 : v4_prefix;
  const auto length = parse_integer<unsigned>(text.substr(slash + 1));
  if (!length || *length > 128 - skipped) {
    return fail("'{}' is not an address range: the length after '/' goes from 0 to {}",
                printable(text), 128 - skipped);
  }
  const Cidr range(masked(*base, skipped + *length), skipped + *length);
  if (range.base_ != *base) {
    return fail("'{}' has bits set past its length; write {} for the range or {} for the address",
                printable(text), range.to_string(), base->to_string());
  }
  return range;
}

bool Cidr::contains(const IpAddress& address) const {
  return common_prefix(address, base_) >= prefix_ && address.is_v4() == base_.is_v4();
}

bool Cidr::contains(const Cidr& other) const {
  return prefix_ <= other.prefix_ && contains(other.base_);
}

std::string Cidr::to_string() const {
  return fmt::format("{}/{}", base_.to_string(), prefix_ - (base_.is_v4() ? v4_prefix : 0));
}

Result<Endpoint> Endpoint::parse(std::string_view text) {
  const auto colon = text.rfind(':');
  auto host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto address = IpAddress::parse(host);
  const auto port = parse_integer<std::uint16_t>(text.substr(colon + 1));
  if (colon == std::string_view::npos || bracketed != host.contains(':') || !address || !port) {
    return fail("'{}' is not an address and port, such as 127.0.0.1:8080 or [::1]:8080",
                printable(text));
  }
  return Endpoint{*address, *port};
}

std::string Endpoint::to_string() const {
  return address.is_v4() ? fmt::format("{}:{}", address.to_string(), port)
                         : fmt::format("[{}]:{}", address.to_string(), port);
}

}  // namespace postern
