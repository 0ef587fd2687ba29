#include "app/control/server.hpp"

#include <poll.h>

#include <algorithm>

#include "app/api/socket.hpp"
#include "app/children/children.hpp"
#include "app/control/replies.hpp"
#include "app/exits/adoption.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/net/http/http1_client.hpp"

namespace postern {
namespace {

constexpr std::size_t max_clients = 512;
constexpr std::size_t max_public_clients = 64;
constexpr std::chrono::seconds public_client_time{10};
constexpr std::chrono::seconds last_reply_time{5};
constexpr std::size_t max_body_bytes = 8192 * limits::kib;  // an export with every name fits

bool has_hung_up(const Socket& socket) {
  pollfd hang_up{.fd = socket.fd()};
  return ::poll(&hang_up, 1, 0) > 0;
}

// As they were when the peer connected.
bool peer_has_group(int socket, gid_t wanted) {
  const auto peer = peer_credentials(socket);
  if (!peer) return false;
  if (peer->gid == wanted) return true;
  socklen_t size = 0;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  std::vector<gid_t> groups(size / sizeof(gid_t));
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) == 0 &&
         std::ranges::find(groups, wanted) != groups.end();
}

}  // namespace

void ControlServer::begin_serving() {
  // Clients learn from this which process listens.
  ::listen(socket_, SOMAXCONN);
  if (listener_.file) listener_.file->set_shared(false);
  accepting_.spawn(accept_clients());
}

void ControlServer::leave_to_successor() {
  accepting_.cancel();
  listener_.socket.reset();
  if (listener_.file) listener_.file->set_shared(true);
}

void ControlServer::adopt(PassedControlClient client, UniqueFd socket) {
  jobs_.spawn(serve(std::move(socket), std::move(client)));
}

Task<> ControlServer::accept_clients() {
  Listener listener(std::move(listener_.socket));
  while (true) {
    UniqueFd client = co_await listener.accept();
    jobs_.spawn(serve(std::move(client), PassedControlClient{door_}));
  }
}

void ControlServer::Waiting::dismiss() {
  unlink();
  is_dismissed = true;
  dismissed.notify();
}

Task<> ControlServer::Waiting::dismissal() {
  while (!is_dismissed) co_await dismissed;
}

// Turning the newcomer away instead would let idle clients block a freeze.
void ControlServer::wait_in(detail::HookList<Waiting>& queue, Waiting& waiting) {
  const std::size_t most =
      std::min(is_public() ? max_public_clients : max_clients, descriptor_ceiling() / 8);
  waiting.unlink();
  if (jobs_.size() > most && queue.size() >= most) {
    queue.front().dismiss();
  }
  queue.push_back(waiting);
}

Task<> ControlServer::serve(UniqueFd client, PassedControlClient past) {
  Waiting waiting;
  wait_in(idle_, waiting);
  co_await race(converse(std::move(client), std::move(past), waiting), waiting.dismissal());
}

Task<> ControlServer::converse(UniqueFd client, PassedControlClient past, Waiting& waiting) {
  const auto user = peer_user(client.get());
  const bool in_group = listener_.group && peer_has_group(client.get(), *listener_.group);
  Socket socket(std::move(client));
  socket.input().append(past.unread);
  HttpService service{.bad_request = bad_request,
                      .body_limit = is_public() ? 0 : max_body_bytes,
                      .request_time = limits::head_time,
                      .keeps_alive = !is_public()};
  service.answer = [&](const RequestHead& head, std::string body) {
    return answer({head, std::move(body), user.value_or(0), has_hung_up(socket)}, waiting);
  };
  if (is_public()) {
    co_await within(public_client_time, serve_http1(socket, service));
  } else if (user && (*user == ::geteuid() || in_group)) {
    auto serving = past.stream.empty() ? serve_requests(socket, service, waiting)
                                       : resume_stream(socket, service, std::move(past.stream));
    const bool goes_on = co_await serving;
    waiting.pass.reset();
    if (goes_on) co_return co_await pass_on(socket, waiting.stream);
  } else {
    Http1ClientExchange unread(socket);
    send_reply(unread, problem(403, "forbidden", "this user may not use this socket"));
  }
  // It has left, or takes nothing of what is still to send.
  if (!waiting.stream.empty()) waiting.dismiss();
  co_await socket.close_gracefully();
}

Task<bool> ControlServer::serve_requests(Socket& socket, const HttpService& service,
                                         Waiting& waiting) {
  Gate& gate = traffic_.gate;
  while (true) {
    const auto has_begun = co_await unless(await_http1_request(socket), gate.given_up());
    if (has_begun == false) co_return false;
    waiting.pass = co_await gate.enter();
    if (!waiting.pass) co_return true;
    // Only a stream is under way without a pass.
    const auto goes_on = co_await unless(serve_one_request(socket, service), gate.given_up());
    waiting.pass.reset();
    if (goes_on != true) co_return !goes_on;
  }
}

Task<bool> ControlServer::resume_stream(Socket& socket, const HttpService& service,
                                        std::string target) {
  const RequestHead head{.method = "GET", .target = std::move(target)};
  auto pending = service.answer(head, "");
  const auto reply = co_await pending;
  if (!reply || !reply->stream) co_return false;
  ReplyStream body(socket, {reply->stream_framing});
  const bool ended = co_await unless(reply->stream(body), traffic_.gate.given_up());
  co_return !ended;
}

Task<> ControlServer::pass_on(Socket& socket, std::string stream) {
  const auto flushed = co_await within(last_reply_time, socket.flush());
  auto copy = duplicate(socket.fd());
  if (!flushed || !*flushed || !copy) co_return;
  PassedControlClient client{door_, std::string(socket.input().view()), std::move(stream)};
  auto pending = traffic_.pass_client(std::move(client), std::move(*copy));
  co_await pending;
}

Task<std::optional<OwnReply>> ControlServer::answer(ApiRequest request, Waiting& waiting) {
  // A change must not be cancelled halfway.
  if (waiting.is_dismissed) co_return std::nullopt;
  waiting.unlink();
  auto pending = is_public() ? api_.handle_public(request) : api_.handle(request);
  OwnReply reply = co_await pending;
  if (reply.stream) {
    waiting.stream = request.head.target;
    waiting.pass.reset();
  }
  wait_in(reply.stream ? streaming_ : idle_, waiting);
  co_return std::move(reply);
}

}  // namespace postern
