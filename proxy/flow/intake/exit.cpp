#include "proxy/flow/intake/exit.hpp"

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/flow/intake/capture.hpp"
#include "proxy/flow/intake/guest.hpp"
#include "proxy/flow/intake/guest_address.hpp"
#include "proxy/flow/intake/proxy.hpp"
#include "proxy/flow/intake/synthetic_dns.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {
namespace {

bool is_within(const std::vector<Cidr>& ranges, const std::optional<Endpoint>& client) {
  return client && std::ranges::any_of(
                       ranges, [&](const Cidr& range) { return range.contains(client->address); });
}

Result<> check_room_for_client(const LiveSession& live) {
  if (live.connections.size() >= limits::connections) {
    return fail("this session has {} connections open, which is the most", limits::connections);
  }
  if (auto room = live.holdings->check_descriptors(); !room) return room;
  return live.holdings->check_memory();
}

// Without waiting for the request, which would take the descriptor or the memory that is short.
void turn_away_unread(const UniqueFd& client, const Refusal& refusal) {
  const auto reply = closing_text_reply(denial_head(refusal), denial_text(std::nullopt, refusal));
  ::send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
}

void take_client(LiveSession& live, ExitKind kind, UniqueFd client, std::string source,
                 const std::shared_ptr<const Secret>& password) {
  if (const auto room = check_room_for_client(live); !room) {
    const Refusal refusal{Reason::limit_exceeded, room.error().message};
    if (kind == ExitKind::proxy) turn_away_unread(client, refusal);
    Connection(live, kind == ExitKind::proxy ? Intake::proxy : Intake::capture, std::move(source))
        .begin_tunnel(std::nullopt)
        .refuse(refusal);
  } else if (kind == ExitKind::proxy) {
    live.connections.spawn(
        serve_proxy_client(live, std::move(client), std::move(source), password));
  } else if (kind == ExitKind::capture) {
    live.connections.spawn(serve_captured_client(live, std::move(client)));
  } else if (kind == ExitKind::guest) {
    live.connections.spawn(serve_guest_client(live, std::move(client)));
  } else {
    live.connections.spawn(serve_dns_client(live.session, std::move(client)));
  }
}

Task<> take_clients(LiveSession& live, const ExitSettings& settings, Listener& listener) {
  const auto password =
      settings.password ? std::make_shared<const Secret>(settings.password->secret) : nullptr;
  const bool is_shared = password || !settings.sources.empty();
  while (true) {
    UniqueFd client = co_await listener.accept();
    const auto peer = is_shared ? peer_endpoint(client.get()) : std::nullopt;
    if (!settings.sources.empty() && !is_within(settings.sources, peer)) continue;
    co_await live.holdings->await_relief(Resource::descriptors);
    take_client(live, settings.kind, std::move(client), peer ? peer->address.to_string() : "",
                password);
  }
}

// The supervisor has a copy of the socket, and may be too stuck to close it.
class RefusalOnExpiry {
 public:
  RefusalOnExpiry(const Session& session, int listener) : session_(session), listener_(listener) {}
  RefusalOnExpiry(const RefusalOnExpiry&) = delete;
  RefusalOnExpiry& operator=(const RefusalOnExpiry&) = delete;
  ~RefusalOnExpiry() {
    if (session_.has_expired_here()) ::shutdown(listener_, SHUT_RD);
  }

 private:
  const Session& session_;
  int listener_;
};

Task<> accept_clients(LiveSession& live, ExitSettings settings, UniqueFd socket) {
  Listener listener(std::move(socket));
  const RefusalOnExpiry refusal(live.session, listener.fd());
  while (true) {
    const bool is_open = co_await live.session.exits_opened();
    if (!is_open) break;
    co_await race(live.session.exits_closed(), take_clients(live, settings, listener));
  }
}

}  // namespace

void open_exit(LiveSession& live, ExitSettings settings, UniqueFd socket) {
  const Holdings::Scope session(live.holdings);
  if (settings.kind == ExitKind::dhcp) {
    live.exits.spawn(
        serve_dhcp(live.session, settings.lease.value_or(DhcpLease()), std::move(socket)));
    return;
  }
  live.exits.spawn(settings.kind == ExitKind::dns_udp
                       ? serve_dns_datagrams(live.session, std::move(socket))
                       : accept_clients(live, std::move(settings), std::move(socket)));
}

void open_capture_exit_until(LiveSession& live, UniqueFd socket, Task<> closed) {
  const Holdings::Scope session(live.holdings);
  live.exits.spawn(
      race(accept_clients(live, {ExitKind::capture}, std::move(socket)), std::move(closed)));
}

Result<Done> adopt_client(LiveSession& live, const AdoptClient& message, Descriptors sockets) {
  const auto peer = sockets.size() == 1 ? peer_endpoint(sockets.front().get()) : std::nullopt;
  if (!peer || peer->address != message.source) return fail("that client is gone");
  const auto password =
      message.password ? std::make_shared<const Secret>(message.password->secret) : nullptr;
  const Holdings::Scope session(live.holdings);
  take_client(live, ExitKind::proxy, std::move(sockets.front()), message.source.to_string(),
              password);
  return Done{};
}

}  // namespace postern
