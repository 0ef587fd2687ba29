#include "proxy/flow/intake/guest_address.hpp"

#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {
namespace {

constexpr std::chrono::milliseconds dhcp_datagram_pause{1000 / limits::dhcp_requests_per_second};

void answer_dhcp_datagram(int socket, const DhcpLease& lease) {
  constexpr std::size_t ethernet_payload_bytes = 1500;
  std::array<char, ethernet_payload_bytes> room{};
  const auto got = ::recv(socket, room.data(), room.size(), 0);
  if (got <= 0) return;
  const auto request = parse_dhcp_request({room.data(), static_cast<std::size_t>(got)});
  const auto reply = request ? answer_dhcp_request(*request, lease) : std::nullopt;
  if (!reply) return;
  SocketAddress receiver(Endpoint{IpAddress::from_v4(reply->receiver), dhcp_client_port});
  ::sendto(socket, reply->datagram.data(), reply->datagram.size(), 0, receiver.get(),
           receiver.length);
}

Task<> answer_dhcp_datagrams(int socket, Watch& watch, DhcpLease lease) {
  while (true) {
    co_await watch.readable();
    answer_dhcp_datagram(socket, lease);
    // A flood overflows the socket's short queue, and costs the worker no more than this pace.
    co_await sleep_for(dhcp_datagram_pause);
  }
}

}  // namespace

Task<> serve_dhcp(Session& session, DhcpLease lease, UniqueFd socket) {
  Watch watch(socket.get());
  watch.make_overhead();
  while (true) {
    const bool is_open = co_await session.exits_opened();
    if (!is_open) break;
    co_await race(session.exits_closed(), answer_dhcp_datagrams(socket.get(), watch, lease));
  }
}

}  // namespace postern
