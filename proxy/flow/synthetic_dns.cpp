#include "proxy/flow/synthetic_dns.hpp"

#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/net/sockets.hpp"
#include "proxy/wire/dns.hpp"

namespace postern {
namespace {

// Empty if the message deserves no reply.
std::string answer_query(Session& session, std::string_view message) {
  const auto query = parse_dns_query(message);
  if (!query) return {};
  if (!query->name || !query->wants_ipv4) return write_dns_reply(*query, query->status);
  const auto entry = session.enter_name(*query->name);
  if (!entry) return write_dns_reply(*query, DnsStatus::server_failure);
  if (entry->is_new) {
    session.log(session.record("dns")
                    .text("host", query->name->to_string())
                    .text("synthetic_address", entry->address.to_string()));
  }
  return write_dns_reply(*query, DnsStatus::ok, entry->address);
}

void answer_datagram(Session& session, int socket) {
  std::array<char, limits::dns_message_bytes> message{};
  SocketAddress sender;
  const auto got =
      ::recvfrom(socket, message.data(), message.size(), 0, sender.get(), &sender.length);
  if (got <= 0) return;
  const auto reply = answer_query(session, {message.data(), static_cast<std::size_t>(got)});
  if (!reply.empty()) ::sendto(socket, reply.data(), reply.size(), 0, sender.get(), sender.length);
}

Task<bool> receive_at_least(Stream& stream, std::size_t count) {
  while (stream.input().size() < count) {
    const auto received = co_await stream.receive();
    if (received != Received::data) co_return false;
  }
  co_return true;
}

Task<bool> answer_framed_query(Session& session, Stream& client) {
  bool arrived = co_await receive_at_least(client, 2);
  if (!arrived) co_return false;
  const auto prefix = client.input().view();
  const auto length = std::size_t{static_cast<unsigned char>(prefix[0])} << 8U |
                      static_cast<unsigned char>(prefix[1]);
  if (length > limits::dns_message_bytes) co_return false;
  arrived = co_await receive_at_least(client, 2 + length);
  if (!arrived) co_return false;
  const auto reply = answer_query(session, client.input().view().substr(2, length));
  if (reply.empty()) co_return false;
  client.input().consume(2 + length);
  client.send(std::string{static_cast<char>(reply.size() >> 8U), static_cast<char>(reply.size())});
  client.send(reply);
  const auto drained = co_await client.drain();
  co_return drained.has_value();
}

}  // namespace

Task<> serve_dns_datagrams(Session& session, UniqueFd socket) {
  Watch watch(socket.get());
  while (true) {
    co_await watch.readable();
    answer_datagram(session, socket.get());
  }
}

Task<> serve_dns_client(Session& session, UniqueFd socket) {
  Socket client(std::move(socket));
  co_await serve_dns_stream(session, client);
}

Task<> serve_dns_stream(Session& session, Stream& client) {
  while (true) {
    const auto more = co_await within(limits::head_time, answer_framed_query(session, client));
    if (more != true) break;
    co_await next_turn();
  }
  co_await client.close_gracefully();
}

}  // namespace postern
