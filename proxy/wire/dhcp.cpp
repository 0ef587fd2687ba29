#include "proxy/wire/dhcp.hpp"

#include <algorithm>

#include "proxy/wire/byte_reader.hpp"

namespace postern {
namespace {

enum class DhcpOption : std::uint8_t {
  pad = 0,
  mask = 1,
  router = 3,
  resolver = 6,
  wanted_address = 50,
  lease_time = 51,
  type = 53,
  server = 54,
  client_id = 61,
  end = 255,
};

// The operation, then Ethernet and the length of its addresses.
constexpr std::string_view bootp_request_start{"\1\1\6"};
constexpr std::string_view bootp_reply_start{"\2\1\6"};
constexpr std::size_t ethernet_address_bytes = 6;
constexpr std::size_t dhcp_cookie_offset = 236;
constexpr std::uint32_t dhcp_cookie = 0x63825363;
constexpr std::size_t shortest_bootp_bytes = 300;
constexpr std::uint32_t endless_lease = 0xffffffff;

bool read_dhcp_options(ByteReader& reader, DhcpRequest& request) {
  while (reader.has_more()) {
    const auto option = static_cast<DhcpOption>(reader.u8());
    if (option == DhcpOption::end) break;
    if (option == DhcpOption::pad) continue;
    const std::string_view bytes = reader.counted(1);
    ByteReader value(bytes);
    if (option == DhcpOption::type) {
      request.type = static_cast<DhcpType>(value.u8());
    } else if (option == DhcpOption::wanted_address) {
      request.wanted_address = value.number(4);
    } else if (option == DhcpOption::server) {
      request.chosen_server = value.number(4);
    } else {
      if (option == DhcpOption::client_id) request.client_id = bytes;
      continue;
    }
    if (!value.read_exactly()) return false;
  }
  return reader.ok();
}

std::optional<DhcpType> dhcp_reply_type(const DhcpRequest& request, const DhcpLease& lease) {
  if (request.type == DhcpType::discover) return DhcpType::offer;
  if (request.type == DhcpType::inform) return DhcpType::ack;
  if (request.type != DhcpType::request) return std::nullopt;
  if (request.chosen_server.value_or(lease.gateway) != lease.gateway) return std::nullopt;
  // A guest that remembers another link's address is told to start over.
  const bool is_right = request.wanted_address.value_or(request.own_address) == lease.guest;
  return is_right ? DhcpType::ack : DhcpType::nak;
}

void append_dhcp_option(DhcpOption option, std::uint32_t value, std::size_t width,
                        std::string& out) {
  out += static_cast<char>(option);
  out += static_cast<char>(width);
  append_number(value, width, out);
}

}  // namespace

DhcpLease DhcpLease::beside(std::uint32_t gateway, std::uint8_t prefix) {
  const std::uint32_t hosts = ~std::uint32_t{0} >> prefix;
  // Only a network of two has no broadcast address (RFC 3021).
  const std::uint32_t last = hosts == 1 ? hosts : hosts - 1;
  return {(gateway & hosts) < last ? gateway + 1 : gateway - 1, gateway, ~hosts};
}

std::optional<DhcpRequest> parse_dhcp_request(std::string_view datagram) {
  ByteReader reader(datagram);
  if (reader.bytes(bootp_request_start.size()) != bootp_request_start) return std::nullopt;
  DhcpRequest request;
  reader.bytes(1);  // hops
  request.transaction = reader.number(4);
  reader.bytes(2);  // seconds
  request.flags = reader.u16();
  request.own_address = reader.number(4);
  reader.bytes(8);  // two addresses that a server fills in
  const std::uint32_t relay = reader.number(4);
  request.hardware_address = reader.bytes(ethernet_address_bytes);
  reader.bytes(dhcp_cookie_offset - reader.position());
  if (relay != 0 || reader.number(4) != dhcp_cookie || !read_dhcp_options(reader, request) ||
      request.type == DhcpType{}) {
    return std::nullopt;
  }
  return request;
}

std::optional<DhcpReply> answer_dhcp_request(const DhcpRequest& request, const DhcpLease& lease) {
  const auto type = dhcp_reply_type(request, lease);
  if (!type) return std::nullopt;
  const bool refuses = type == DhcpType::nak;
  const bool lends = !refuses && request.type != DhcpType::inform;

  std::string out(bootp_reply_start);
  append_number(0, 1, out);  // hops
  append_number(request.transaction, 4, out);
  append_number(0, 2, out);  // seconds
  append_number(request.flags, 2, out);
  append_number(type == DhcpType::ack ? request.own_address : 0, 4, out);
  append_number(lends ? lease.guest : 0, 4, out);
  append_number(0, 8, out);  // no boot server, no relay
  out += request.hardware_address;
  out.resize(dhcp_cookie_offset);
  append_number(dhcp_cookie, 4, out);

  append_dhcp_option(DhcpOption::type, static_cast<std::uint8_t>(*type), 1, out);
  append_dhcp_option(DhcpOption::server, lease.gateway, 4, out);
  if (lends) append_dhcp_option(DhcpOption::lease_time, endless_lease, 4, out);
  if (!refuses) {
    append_dhcp_option(DhcpOption::mask, lease.mask, 4, out);
    append_dhcp_option(DhcpOption::router, lease.gateway, 4, out);
    append_dhcp_option(DhcpOption::resolver, lease.gateway, 4, out);
  }
  if (!request.client_id.empty()) {  // RFC 6842
    out += static_cast<char>(DhcpOption::client_id);
    out += static_cast<char>(request.client_id.size());
    out += request.client_id;
  }
  out += static_cast<char>(DhcpOption::end);
  out.resize(std::max(out.size(), shortest_bootp_bytes));

  // Until the guest has its address, only a broadcast reaches it.
  const bool has_address = type == DhcpType::ack && request.own_address == lease.guest;
  return DhcpReply{std::move(out), has_address ? lease.guest : limited_broadcast_address};
}

}  // namespace postern
