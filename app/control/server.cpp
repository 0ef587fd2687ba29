#include "app/control/server.hpp"

#include "app/control/client.hpp"
#include "app/control/http.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/limits.hpp"

namespace postern {
namespace {

constexpr std::size_t max_clients = 512;
constexpr std::size_t max_body_bytes = 1024 * limits::kib;

void send_reply(Socket& socket, const ApiReply& reply, bool keep_alive, bool with_body = true) {
  const std::string body = write_json(reply.body) + "\n";
  ResponseHead head{.status = reply.status, .framing = {Framing::Kind::length, body.size()}};
  head.fields.add("Content-Type", "application/json");
  if (!reply.allowed_methods.empty()) head.fields.add("Allow", reply.allowed_methods);
  if (!keep_alive) head.fields.add("Connection", "close");
  std::string bytes;
  write_head(head, bytes);
  socket.send(with_body ? bytes + body : bytes);
}

Task<Result<ApiRequest>> read_request(Socket& socket, uid_t user) {
  MessageReader<RequestHead> reader(socket);
  auto head = co_await reader.head();
  if (!head) co_return pass(head);
  auto body = co_await reader.body(max_body_bytes);
  if (!body) co_return pass(body);
  co_return ApiRequest{std::move(*head), std::move(*body), user};
}

}  // namespace

Result<std::unique_ptr<ControlServer>> ControlServer::start(const StateDirectory& state,
                                                            ControlApi& api) {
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
  return std::make_unique<ControlServer>(std::move(*socket), std::move(path), api);
}

ControlServer::ControlServer(UniqueFd socket, std::filesystem::path path, ControlApi& api)
    : listener_(std::move(socket)), path_(std::move(path)), api_(api) {
  jobs_.spawn(accept_clients());
}

ControlServer::~ControlServer() {
  ::unlink(path_.c_str());
}

Task<> ControlServer::accept_clients() {
  while (true) {
    UniqueFd client = co_await listener_.accept();
    if (jobs_.size() < max_clients) jobs_.spawn(serve(std::move(client)));
  }
}

Task<> ControlServer::serve(UniqueFd client) {
  const auto user = peer_user(client.get());
  Socket socket(std::move(client));
  if (user == ::geteuid()) {
    bool open = true;
    while (open) open = co_await serve_request(socket, *user);
  } else {
    send_reply(socket, problem(403, "forbidden", "only its owner may use this socket"), false);
  }
  co_await socket.close_gracefully();
}

Task<bool> ControlServer::serve_request(Socket& socket, uid_t user) {
  if (socket.input().empty()) {
    const auto received = co_await within(limits::client_idle_time, socket.receive());
    if (!received || *received != Received::data) co_return false;
  }
  const auto request = co_await within(limits::head_time, read_request(socket, user));
  if (!request) co_return false;
  if (!*request) {
    send_reply(socket, problem(400, "bad_request", request->error().message), false);
    co_return false;
  }
  const RequestHead& head = (*request)->head;
  const ApiReply reply = co_await api_.handle(**request);
  if (reply.stream_as) {
    co_await api_.stream_events(socket, *reply.stream_as);
    co_return false;
  }
  const bool keep_alive = keeps_alive(head.version, head.fields);
  send_reply(socket, reply, keep_alive, head.method != "HEAD");
  const auto drained = co_await socket.drain();
  co_return drained.has_value() && keep_alive;
}

}  // namespace postern
