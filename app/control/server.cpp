#include "app/control/server.hpp"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>

#include "app/api/client.hpp"
#include "app/api/socket.hpp"
#include "app/children/children.hpp"
#include "app/control/replies.hpp"
#include "app/exits/host_exit.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/net/http/http1_client.hpp"

namespace postern {
namespace {

constexpr std::size_t max_clients = 512;
constexpr std::size_t max_public_clients = 64;
constexpr std::chrono::seconds public_client_time{10};
constexpr std::size_t max_body_bytes = 8192 * limits::kib;  // an export with every name fits

bool has_hung_up(const Socket& socket) {
  pollfd hang_up{.fd = socket.fd()};
  return ::poll(&hang_up, 1, 0) > 0;
}

Result<gid_t> find_group(const std::string& name) {
  if (const group* entry = ::getgrnam(name.c_str())) return entry->gr_gid;
  if (const auto number = parse_integer<gid_t>(name)) return *number;
  return fail("there is no group '{}' for the control socket", printable(name));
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

ControlServer::Started ControlServer::start(const StateDirectory& state, ControlApi& api) {
  remove_stale_control_sockets(state);
  // It gets its name once it listens, so a socket of that name that refuses is a dead one.
  const auto draft = state.control() / fmt::format("{}-{}.new", ::getpid(), random_id(6));
  auto socket = listen_unix(draft);
  if (!socket) return pass(socket);
  auto path = std::filesystem::path(draft).replace_extension(control_socket_extension);
  if (::rename(draft.c_str(), path.c_str()) != 0) {
    auto failure = fail_errno("cannot make {}", path.native());
    ::unlink(draft.c_str());
    return failure;
  }
  return std::make_unique<ControlServer>(std::move(*socket),
                                         std::make_unique<SocketFileKeeper>(path), Audience(), api);
}

ControlServer::Started ControlServer::start_at(const std::filesystem::path& path,
                                               const std::string& group, ControlApi& api) {
  Audience audience;
  if (!group.empty()) {
    auto found = find_group(group);
    if (!found) return pass(found);
    audience.group = *found;
  }
  auto socket = listen_replacing_dead_socket(path);
  if (!socket) return pass(socket);
  auto file = std::make_unique<SocketFileKeeper>(path);
  if (audience.group && (::lchown(path.c_str(), ::geteuid(), *audience.group) != 0 ||
                         ::fchmodat(AT_FDCWD, path.c_str(), 0660, AT_SYMLINK_NOFOLLOW) != 0)) {
    return fail_errno("cannot give {} to the group {}, of which the daemon's user must be a member",
                      path.native(), printable(group));
  }
  return std::make_unique<ControlServer>(std::move(*socket), std::move(file), audience, api);
}

ControlServer::Started ControlServer::start_public(const Endpoint& endpoint, ControlApi& api) {
  auto socket = listen_tcp(endpoint);
  if (!socket) return pass(socket);
  return std::make_unique<ControlServer>(std::move(*socket), nullptr, Audience{.is_public = true},
                                         api);
}

ControlServer::ControlServer(UniqueFd socket, std::unique_ptr<ExitKeeper> file, Audience audience,
                             ControlApi& api)
    : listener_(std::move(socket)), file_(std::move(file)), audience_(audience), api_(api) {}

Task<> ControlServer::accept_clients() {
  while (true) {
    UniqueFd client = co_await listener_.accept();
    jobs_.spawn(serve(std::move(client)));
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
      std::min(audience_.is_public ? max_public_clients : max_clients, descriptor_ceiling() / 8);
  waiting.unlink();
  if (jobs_.size() > most && queue.size() >= most) {
    queue.front().dismiss();
  }
  queue.push_back(waiting);
}

Task<> ControlServer::serve(UniqueFd client) {
  Waiting waiting;
  wait_in(idle_, waiting);
  co_await race(converse(std::move(client), waiting), waiting.dismissal());
}

Task<> ControlServer::converse(UniqueFd client, Waiting& waiting) {
  const auto user = peer_user(client.get());
  const bool in_group = audience_.group && peer_has_group(client.get(), *audience_.group);
  Socket socket(std::move(client));
  HttpService service{.bad_request = bad_request,
                      .body_limit = audience_.is_public ? 0 : max_body_bytes,
                      .request_time = limits::head_time,
                      .keeps_alive = !audience_.is_public};
  service.answer = [&](const RequestHead& head, std::string body) {
    return answer({head, std::move(body), user.value_or(0), has_hung_up(socket)}, waiting);
  };
  if (audience_.is_public) {
    co_await within(public_client_time, serve_http1(socket, service));
  } else if (user && (*user == ::geteuid() || in_group)) {
    co_await serve_http1(socket, service);
  } else {
    Http1ClientExchange unread(socket);
    send_reply(unread, problem(403, "forbidden", "this user may not use this socket"));
  }
  // It has left, or takes nothing of what is still to send.
  if (waiting.is_streaming) waiting.dismiss();
  co_await socket.close_gracefully();
}

Task<std::optional<OwnReply>> ControlServer::answer(ApiRequest request, Waiting& waiting) {
  // A change must not be cancelled halfway.
  if (waiting.is_dismissed) co_return std::nullopt;
  waiting.unlink();
  auto pending = audience_.is_public ? api_.handle_public(request) : api_.handle(request);
  OwnReply reply = co_await pending;
  waiting.is_streaming = static_cast<bool>(reply.stream);
  wait_in(waiting.is_streaming ? streaming_ : idle_, waiting);
  co_return std::move(reply);
}

}  // namespace postern
