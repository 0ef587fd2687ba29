#include "proxy/policy/address_guard.hpp"

#include <algorithm>
#include <array>

namespace postern {
namespace {

constexpr std::string_view loopback_kind = "a loopback address";
constexpr std::string_view unspecified_kind = "an unspecified address";
constexpr std::string_view link_local_kind = "a link-local address";
constexpr std::string_view metadata_kind = "a cloud metadata address";
constexpr std::string_view private_kind = "a private address";
constexpr std::string_view multicast_kind = "a multicast address";
constexpr std::string_view reserved_kind = "a reserved address";

struct SpecialRange {
  Cidr range;
  std::string_view kind;
};

Cidr known_range(std::string_view text) {
  return Cidr::parse(text).value();
}

// The first that matches counts.
const auto& special_ranges() {
  static const auto ranges = std::to_array<SpecialRange>({
      {known_range("100.100.100.200"), metadata_kind},
      {known_range("168.63.129.16"), metadata_kind},
      {known_range("fd00:ec2::/32"), metadata_kind},
      {known_range("0.0.0.0/8"), unspecified_kind},
      {known_range("10.0.0.0/8"), private_kind},
      {known_range("100.64.0.0/10"), "a carrier-grade NAT address"},
      {known_range("127.0.0.0/8"), loopback_kind},
      {known_range("169.254.0.0/16"), link_local_kind},
      {known_range("172.16.0.0/12"), private_kind},
      {known_range("192.0.0.0/24"), reserved_kind},
      {known_range("192.0.2.0/24"), reserved_kind},
      {known_range("192.88.99.0/24"), reserved_kind},
      {known_range("192.168.0.0/16"), private_kind},
      {known_range("198.18.0.0/15"), reserved_kind},
      {known_range("198.51.100.0/24"), reserved_kind},
      {known_range("203.0.113.0/24"), reserved_kind},
      {known_range("224.0.0.0/4"), multicast_kind},
      {known_range("240.0.0.0/4"), reserved_kind},
      {known_range("::"), unspecified_kind},
      {known_range("::1"), loopback_kind},
      {known_range("2001::/23"), reserved_kind},  // Teredo is here
      {known_range("2001:db8::/32"), reserved_kind},
      {known_range("3fff::/20"), reserved_kind},
      {known_range("fc00::/7"), private_kind},
      {known_range("fe80::/10"), link_local_kind},
      {known_range("ff00::/8"), multicast_kind},
  });
  return ranges;
}

// Where a packet for this address ends up: at the IPv4 address inside it, if there is one.
IpAddress final_address(const IpAddress& address) {
  static const Cidr nat64 = known_range("64:ff9b::/96");
  static const Cidr six_to_four = known_range("2002::/16");
  if (nat64.contains(address)) return IpAddress::from_v4(address.v4());
  if (!six_to_four.contains(address)) return address;
  std::uint32_t inside = 0;
  for (std::size_t index = 2; index < 6; ++index) inside = inside << 8U | address.bytes()[index];
  return IpAddress::from_v4(inside);
}

bool is_in_any(std::span<const Cidr> ranges, const IpAddress& address) {
  return std::ranges::any_of(ranges, [&](const Cidr& range) { return range.contains(address); });
}

}  // namespace

std::optional<std::string_view> non_public_kind(const IpAddress& address) {
  static const Cidr global_unicast = known_range("2000::/3");
  const IpAddress reached = final_address(address);
  for (const auto& [range, kind] : special_ranges()) {
    if (range.contains(reached)) return kind;
  }
  if (reached.is_v4() || global_unicast.contains(reached)) return std::nullopt;
  return reserved_kind;
}

bool leads_into(std::span<const Cidr> ranges, const IpAddress& address) {
  return is_in_any(ranges, address) || is_in_any(ranges, final_address(address));
}

Refusal closed_address_refusal(const Destination& destination, Protocol protocol,
                               const IpAddress& address, std::string_view kind) {
  Rule rule{.host = pattern_for(destination), .protocol = protocol};
  Refusal refusal{Reason::private_address};
  if (destination.host.name() != nullptr) {
    rule.addresses.emplace_back(address);
    refusal.detail = fmt::format(
        "{} resolves to {}, {}, which only a rule's `addresses` or `network.private` opens",
        destination.host.to_string(), address.to_string(), kind);
  } else if (!non_public_kind(address)) {
    rule.host.port = destination.port;
    rule.addresses.emplace_back(address);
    refusal.detail =
        fmt::format("{} is {}, which only a rule's `addresses` opens", address.to_string(), kind);
  } else {
    rule.host.port = destination.port;
    refusal.detail = fmt::format("{} is {}, which only an allow rule for that address opens",
                                 address.to_string(), kind);
  }
  // These hand out the machine's own credentials, so nobody is invited to open them.
  if (kind != link_local_kind && kind != metadata_kind) refusal.suggestion = describe(rule);
  return refusal;
}

Verdict<> check_address(const Grant& grant, const IpAddress& address,
                        const AddressContext& context) {
  const Destination& destination = grant.destination();
  const IpAddress reached = final_address(address);
  if (reached == console_address()) {
    return refuse(Reason::private_address, "{} is kept for Postern's console, which no rule opens",
                  reached.to_string());
  }
  const auto kind = non_public_kind(address);
  const bool of_this_host = std::ranges::any_of(context.host_addresses, [&](const IpAddress& own) {
    return own == address || own == reached;
  });
  // Dialling an unspecified address reaches this machine.
  const bool unspecified = kind == unspecified_kind;
  const bool local = of_this_host || unspecified || kind == loopback_kind;
  for (const Endpoint& own : context.own_sockets) {
    if (own.port != destination.port) continue;
    if (own.address == address || own.address == reached || unspecified ||
        (local && non_public_kind(own.address) == unspecified_kind)) {
      return refuse(Reason::private_address, "{} is Postern's own socket, which no rule opens",
                    destination.to_string());
    }
  }
  if (!kind && !of_this_host && !leads_into(context.closed_ranges, address)) return {};
  if (is_in_any(grant.addresses(), address)) return {};
  if (destination.host.name() != nullptr && is_in_any(context.private_ranges, address)) return {};
  const std::string_view other_kind =
      of_this_host ? "an address of Postern's host" : "an address in `network.closed`";
  auto refusal =
      closed_address_refusal(destination, grant.protocol(), address, kind.value_or(other_kind));
  for (const AddressBound& bound : grant.bounds()) {
    if (is_in_any(bound.opened, address)) continue;
    refusal.suggestion.clear();
    if (is_in_any(bound.wanted, address)) refusal = refusal_by(bound.owner, refusal.detail);
    break;
  }
  return std::unexpected(std::move(refusal));
}

}  // namespace postern
