#include "proxy/wire/dhcp.hpp"

#include "proxy/wire/byte_reader.hpp"
#include "target.hpp"

namespace {

using namespace postern;

void check_lease(std::string_view input) {
  ByteReader reader(input);
  const std::uint32_t gateway = reader.number(4);
  const auto prefix = static_cast<std::uint8_t>(1 + (reader.u8() % 31));
  const auto lease = DhcpLease::beside(gateway, prefix);
  ensure(lease.guest != gateway && (lease.guest & lease.mask) == (gateway & lease.mask),
         "the guest is another host of the gateway's network");
  const std::uint32_t host = lease.guest & ~lease.mask;
  ensure(prefix == 31 || (host != 0 && host != ~lease.mask), "the guest's address is a host's");
}

}  // namespace

void postern::fuzz(std::string_view input) {
  check_lease(input);
  const auto lease = DhcpLease::beside(0xac100001, 30);
  const auto request = parse_dhcp_request(input);
  const auto reply = request ? answer_dhcp_request(*request, lease) : std::nullopt;
  if (!request || !reply) return;
  ensure(reply->receiver == lease.guest || reply->receiver == limited_broadcast_address,
         "a request can't choose where the reply goes");
  ensure(reply->datagram.size() >= 300 && reply->datagram.size() <= 548,
         "every client takes a reply of that size");
  const std::uint32_t lent = ByteReader(std::string_view(reply->datagram).substr(16)).number(4);
  ensure(lent == 0 || lent == lease.guest, "there is one address to lend");
  ensure(!parse_dhcp_request(reply->datagram), "a reply is never answered");

  std::string turned = reply->datagram;
  turned[0] = 1;
  const auto echo = parse_dhcp_request(turned);
  ensure(echo && echo->transaction == request->transaction &&
             echo->hardware_address == request->hardware_address &&
             echo->client_id == request->client_id && echo->chosen_server == lease.gateway,
         "the reply is well formed, and names its client and its server");
}
