#include "app/kubernetes/pod_listener.hpp"

#include "proxy/flow/denial.hpp"
#include "proxy/io/stream.hpp"

namespace postern {
namespace {

// Past this, clients wait in the kernel's queue.
constexpr std::size_t clients_in_transit = 256;
// Past these, a client of a pod that is not known yet is turned away at once.
constexpr std::size_t waiting_clients = 1024;
constexpr std::size_t waiting_clients_per_address = 32;
// Past this, a client is closed without a word.
constexpr std::size_t lingering_clients = 256;
constexpr std::chrono::seconds farewell_time{1};

// A pod's containers often start before the kubelet has reported its address.
bool may_soon_pass(PodCause cause) {
  return cause == PodCause::unknown_address || cause == PodCause::starting ||
         cause == PodCause::api_unreachable;
}

std::string no_session_reply(PodCause cause) {
  const auto body = fmt::format(
      "Postern, this pod's proxy, has no session for this address.\nno_session: {}\n"
      "If that lasts, tell whoever runs the pod. There is no other way out.\n",
      code_of(cause));
  ResponseHead head{.status = 403, .phrase = "Forbidden"};
  head.fields.add("X-Postern-Reason", "no_session");
  head.fields.add("Proxy-Status", R"(postern; error=http_request_denied; details="no_session")");
  head.fields.add("Cache-Control", "no-store");
  return closing_text_reply(std::move(head), body);
}

}  // namespace

PodListener::PodListener(UniqueFd socket, const Config& config, ProxyWorkers& proxy,
                         PodSessions& pods, TurnAwayLog& log)
    : listener_(std::move(socket)), config_(config), proxy_(proxy), pods_(pods), log_(log) {
  jobs_.spawn(accept_clients());
}

Task<> PodListener::accept_clients() {
  while (true) {
    while (in_transit_ >= clients_in_transit) co_await handed_over_;
    UniqueFd client = co_await listener_.accept();
    const auto peer = peer_endpoint(client.get());
    if (peer) jobs_.spawn(serve(std::move(client), peer->address));
  }
}

Task<> PodListener::serve(UniqueFd client, IpAddress source) {
  auto known = co_await identify(source);
  if (!known) {
    log_.add(known.error());
    if (farewells_.size() >= lingering_clients) co_return;
    farewells_.spawn(turn_away(std::move(client), known.error().cause));
    co_return;
  }
  ++in_transit_;
  Descriptors sockets;
  sockets.push_back(std::move(client));
  auto adoption = proxy_.of(known->session_id).call(*known, std::move(sockets));
  // A failure closes the connection: the client or its session is gone, or the proxy is full.
  std::ignore = co_await adoption;
  --in_transit_;
  handed_over_.notify();
}

Task<PodListener::Identified> PodListener::identify(IpAddress source) {
  const auto connected_at = Clock::now();
  auto known = pods_.identify(source, connected_at);
  if (known || waiting_.size() >= waiting_clients ||
      waiting_.count(source) >= waiting_clients_per_address) {
    co_return known;
  }
  const auto deadline = connected_at + config_.kubernetes->pod_wait;
  const auto seat = waiting_.insert(source);
  while (!known && may_soon_pass(known.error().cause) && Clock::now() < deadline) {
    co_await unless(pods_.changed(), sleep_until(deadline));
    known = pods_.identify(source, connected_at);
  }
  waiting_.erase(seat);
  co_return known;
}

Task<> PodListener::turn_away(UniqueFd client, PodCause cause) {
  Socket socket(std::move(client));
  socket.send(no_session_reply(cause));
  socket.finish_sending();
  // Closing with the request unread resets the connection, which could destroy the reply.
  co_await within(farewell_time, socket.hung_up());
}

}  // namespace postern
