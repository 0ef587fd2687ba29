#include "proxy/flow/intake/synthetic_dns.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/core/log_line.hpp"
#include "proxy/flow/intake/record_lookup.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/policy/names/own_names.hpp"
#include "proxy/session/flow.hpp"
#include "proxy/wire/dns.hpp"

namespace postern {
namespace {

// The last of the table is kept for names that the policy lists, since a protocol with no SNI or
// Host needs an address of its own. A wildcard covers any number of them, and so gets only a part.
std::size_t room_for(Session& session, const Hostname& name) {
  const bool can_grow = has_table_room(session.names().bytes());
  std::size_t room = can_grow ? limits::synthetic_names : 0;
  if (session.names().size() < room) return room;
  for (const auto* entry : session.policy().index().find(Host(name))) {
    if (entry->list != RuleList::allow && entry->list != RuleList::ask) continue;
    const Rule& rule = *entry->rule;
    if (!rule.host.wildcard) return limits::listed_synthetic_names;
    if (can_grow && (rule.protocol == Protocol::tcp || has_login(rule.protocol))) {
      room = limits::wildcard_synthetic_names;
    }
  }
  return room;
}

IpAddress address_for(Session& session, const Hostname& name) {
  const auto entry = session.enter_name(name, room_for(session, name));
  const IpAddress address = entry ? entry->address : session.names().shared_address();
  if (entry ? !entry->is_new : !session.names().note_overflow()) return address;
  Record record = session.record("dns");
  record.text("host", name.to_string()).text("synthetic_address", address.to_string());
  if (!entry) {
    record.flag("table_full", true);
    log_line(fmt::format(
        "session '{}' has looked up {} names, and no more can be stored; others now share one "
        "address, and are told apart by SNI or Host",
        session.name(), session.names().size()));
  }
  session.log(std::move(record));
  return address;
}

// Nothing if only a real resolver can answer.
std::optional<std::string> answer_at_once(Session& session, const DnsQuery& query) {
  const auto asked = query.name ? query.name->to_string() : query.question;
  if (auto clean = session.workspace().check_name(asked); !clean) {
    Spending::Seat seat(session.spending());
    Flow(session, session.next_connection_id() + ".1", std::nullopt, {"dns"}, seat)
        .refuse(std::move(clean.error()));
    return write_dns_reply(query, DnsStatus::no_such_name);
  }
  if (!query.name) return write_dns_reply(query, query.status);
  const Dialer& dialer = *session.dialer();
  const auto own =
      own_addresses(*query.name, dialer.resolver_files(), dialer.settings(), session.policy());
  if (!own.empty()) {
    const auto fitting = std::ranges::find(own, query.type == DnsType::a, &IpAddress::is_v4);
    return write_dns_reply(query, DnsStatus::ok, fitting != own.end() ? *fitting : own.front());
  }
  if (needs_real_resolver(query)) return std::nullopt;
  if (query.type != DnsType::a) return write_dns_reply(query, DnsStatus::ok);
  return write_dns_reply(query, DnsStatus::ok, address_for(session, *query.name));
}

Task<std::string> answer_with_records(Session& session, DnsQuery query, std::size_t room) {
  const auto records = co_await look_up_records(session, query.name.value(), query.type);
  co_return write_dns_reply(query, records, room);
}

void send_datagram(int socket, SocketAddress& receiver, std::string_view reply) {
  ::sendto(socket, reply.data(), reply.size(), 0, receiver.get(), receiver.length);
}

Task<> send_records(Session& session, int socket, SocketAddress sender, DnsQuery query) {
  const auto reply = co_await answer_with_records(session, std::move(query), dns_datagram_bytes);
  send_datagram(socket, sender, reply);
}

void answer_datagram(Session& session, int socket, Jobs& lookups) {
  std::array<char, limits::dns_message_bytes> message{};
  SocketAddress sender;
  const auto got =
      ::recvfrom(socket, message.data(), message.size(), 0, sender.get(), &sender.length);
  if (got <= 0) return;
  auto query = parse_dns_query({message.data(), static_cast<std::size_t>(got)});
  if (!query) return;
  if (const auto reply = answer_at_once(session, *query)) {
    send_datagram(socket, sender, *reply);
  } else if (lookups.size() < limits::open_record_queries) {
    lookups.spawn(send_records(session, socket, sender, std::move(*query)));
  } else {
    send_datagram(socket, sender, write_dns_reply(*query, DnsStatus::server_failure));
  }
}

Task<> answer_datagrams(Session& session, int socket, Watch& watch, Jobs& lookups) {
  while (true) {
    co_await watch.readable();
    answer_datagram(session, socket, lookups);
  }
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
  auto query = parse_dns_query(client.input().view().substr(2, length));
  if (!query) co_return false;
  client.input().consume(2 + length);
  auto reply = answer_at_once(session, *query);
  if (!reply) reply = co_await answer_with_records(session, std::move(*query), dns_stream_bytes);
  client.send(
      std::string{static_cast<char>(reply->size() >> 8U), static_cast<char>(reply->size())});
  client.send(*reply);
  const auto drained = co_await client.drain();
  co_return drained.has_value();
}

}  // namespace

Task<> serve_dns_datagrams(Session& session, UniqueFd socket) {
  Watch watch(socket.get());
  watch.make_overhead();
  Jobs lookups;
  while (true) {
    const bool is_open = co_await session.exits_opened();
    if (!is_open) break;
    co_await race(session.exits_closed(), answer_datagrams(session, socket.get(), watch, lookups));
  }
  co_await lookups.join();
}

Task<> serve_dns_client(Session& session, UniqueFd socket) {
  Socket client(std::move(socket));
  co_await serve_dns_stream(session, client);
}

Task<> serve_dns_stream(Session& session, Stream& client) {
  Parting& parting = session.parting();
  while (true) {
    const auto asks =
        co_await unless(receive_at_least(client, 1), parting.patience(limits::head_time));
    if (asks != true) break;
    const auto more = co_await within(limits::head_time, answer_framed_query(session, client));
    if (more != true) break;
    // DNS has no word for "ask elsewhere", so the best moment is right behind the last answer.
    if (parting.is_overdue() && client.input().empty() && !client.socket().has_news()) break;
    co_await next_turn();
  }
  co_await client.close_gracefully();
}

}  // namespace postern
