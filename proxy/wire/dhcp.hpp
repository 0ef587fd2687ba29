// DHCP (RFC 2131) for a link with one guest. Whoever asks gets the same address for good, so there
// is nothing to remember, and nothing for a snapshot, a new hardware address or a restart to lose.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace postern {

inline constexpr std::uint16_t dhcp_server_port = 67;
inline constexpr std::uint16_t dhcp_client_port = 68;
inline constexpr std::uint32_t limited_broadcast_address = 0xffffffff;

// Addresses are in host order.
struct DhcpLease {
  std::uint32_t guest = 0;
  std::uint32_t gateway = 0;  // also the resolver and the DHCP server
  std::uint32_t mask = 0;

  // The guest gets the address after the gateway's, or else the one before. `prefix` is 1 to 31.
  static DhcpLease beside(std::uint32_t gateway, std::uint8_t prefix);
};

enum class DhcpType : std::uint8_t {
  discover = 1,
  offer,
  request,
  decline,
  ack,
  nak,
  release,
  inform
};

struct DhcpRequest {
  DhcpType type{};
  std::uint32_t transaction = 0;
  std::uint16_t flags = 0;
  std::uint32_t own_address = 0;  // 0 until it has one
  std::string hardware_address;   // of Ethernet
  std::optional<std::uint32_t> wanted_address;
  std::optional<std::uint32_t> chosen_server;
  std::string client_id;
};

// Nothing for what is malformed, a reply, relayed, plain BOOTP, or not from Ethernet.
std::optional<DhcpRequest> parse_dhcp_request(std::string_view datagram);

struct DhcpReply {
  std::string datagram;
  std::uint32_t receiver;  // the guest, or the limited broadcast address
};

// Nothing if the request calls for silence.
std::optional<DhcpReply> answer_dhcp_request(const DhcpRequest& request, const DhcpLease& lease);

}  // namespace postern
