#include "app/api/client.hpp"

#include <algorithm>
#include <cstdlib>

#include "app/api/socket.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/net/http/http1_io.hpp"

namespace postern {
namespace {

constexpr std::chrono::milliseconds suspension_check_time{20};

struct ControlReply {
  int status;
  json::value body;
};

// `daemon.control.socket` of another user's daemon, or nothing.
const char* chosen_control_socket() {
  const char* path = std::getenv("POSTERN_CONTROL_SOCKET");
  return path != nullptr && *path != '\0' ? path : nullptr;
}

// Nothing listens there any more. The file is removed if it is still there.
bool is_dead(const std::filesystem::path& socket) {
  if (connect_unix(socket)) return false;
  if (errno == ECONNREFUSED) return ::unlink(socket.c_str()) == 0 || errno == ENOENT;
  return errno == ENOENT;
}

Result<std::unique_ptr<Socket>> send_request(const std::filesystem::path& path, std::string method,
                                             std::string target, std::string_view body,
                                             const Fields& fields) {
  auto fd = connect_unix(path);
  if (!fd) return pass(fd);
  if (chosen_control_socket() == nullptr && peer_user(fd->get()) != ::geteuid())
    return fail("it belongs to another user");
  RequestHead head{
      .method = std::move(method), .authority = "postern", .target = std::move(target)};
  head.fields = fields;
  if (!body.empty()) {
    head.fields.add("Content-Type", "application/json");
    head.framing = {Framing::Kind::length, body.size()};
  }
  auto socket = std::make_unique<Socket>(std::move(*fd));
  write_http1_head(*socket, head);
  socket->send(body);
  return socket;
}

Task<Result<ControlReply>> read_reply(Socket& socket, std::string_view method) {
  Http1Reader<ResponseHead> reader(socket, method);
  const auto head = co_await reader.read_head();
  if (!head) co_return fail("{}", head.error().detail);
  const auto text = co_await read_whole_body(reader, default_file_limit);
  if (!text) co_return fail("{}", text.error().detail);
  if (!*text) co_return fail("the body is larger than {} bytes", default_file_limit);
  auto body = parse_json(**text);
  if (!body) co_return pass(body);
  co_return ControlReply{head->status, std::move(*body)};
}

Task<> peer_suspended(int socket) {
  co_await sleep_for(suspension_check_time);
  while (!is_peer_suspended(socket)) co_await sleep_for(suspension_check_time);
}

void deliver_event(std::string_view block, const ControlClient::EventHandler& handler) {
  std::string_view event;
  std::string_view data;
  for (const auto line : split(block, '\n')) {
    const auto value = trim(line.substr(line.find(':') + 1));
    if (line.starts_with("event:")) event = value;
    if (line.starts_with("data:")) data = value;
  }
  if (const auto parsed = parse_json(data)) handler(event, *parsed);
}

}  // namespace

std::vector<ControlClient> ControlClient::all(const StateDirectory& state) {
  if (const char* chosen = chosen_control_socket()) return {ControlClient(chosen)};
  std::vector<ControlClient> clients;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(state.control(), error), end;
       !error && entry != end; entry.increment(error)) {
    if (entry->path().extension() == control_socket_extension) clients.emplace_back(entry->path());
  }
  std::ranges::sort(clients, {}, &ControlClient::socket);
  return clients;
}

ApiError ControlClient::strange_reply(const Error& error) {
  return {std::string(ApiError::unreachable),
          "a Postern process gave a reply that this release can't read: " + error.message};
}

ApiError ControlClient::lost(std::string_view cause) const {
  if (chosen_control_socket() == nullptr && is_dead(socket_))
    return {std::string(ApiError::gone), "that Postern process has ended"};
  return unreachable(cause);
}

ApiError ControlClient::unreachable(std::string_view cause) const {
  return {std::string(ApiError::unreachable),
          fmt::format("cannot reach the Postern process at {}: {}", socket_.native(), cause)};
}

Task<ApiResult<json::value>> ControlClient::call(std::string method, std::string path,
                                                 std::string body) const {
  auto socket = send_request(socket_, method, std::move(path), body, fields_);
  if (!socket) co_return std::unexpected(lost(socket.error().message));
  auto reply = co_await unless(read_reply(**socket, method),
                               race(sleep_for(reply_time_), peer_suspended((*socket)->fd())));
  if (!reply) co_return std::unexpected(lost("it does not answer; is it suspended?"));
  if (!*reply) co_return std::unexpected(lost(reply->error().message));
  if ((*reply)->status == 200) co_return std::move((*reply)->body);
  const auto problem = from_json<api::Problem>((*reply)->body);
  if (!problem) co_return std::unexpected(strange_reply(problem.error()));
  co_return std::unexpected(ApiError{problem->error, problem->message});
}

Task<ApiError> ControlClient::watch_as_approver(const EventHandler& handler) const {
  auto socket = send_request(socket_, "GET", "/v1/events?approver=true", {}, fields_);
  if (!socket) co_return lost(socket.error().message);
  Http1Reader<ResponseHead> reader(**socket, "GET");
  const auto head = co_await reader.read_head();
  if (!head) co_return lost(head.error().detail);
  if (head->status != 200) co_return lost(fmt::format("it answered {}", head->status));
  std::string text;
  while (true) {
    const auto piece = co_await reader.read_body();
    if (!piece || piece->empty()) co_return lost("its event stream ended");
    text += *piece;
    for (auto end = text.find("\n\n"); end != std::string::npos; end = text.find("\n\n")) {
      deliver_event(std::string_view(text).substr(0, end), handler);
      text.erase(0, end + 2);
    }
  }
}

std::string answer_route(std::string_view question_id) {
  return fmt::format("/v1/questions/{}/answer", percent_encode(question_id));
}

Task<Result<ControlClient>> find_daemon(const StateDirectory& state) {
  const auto is_daemon = [](const api::Health& health) { return health.mode == "serve"; };
  const Asking<api::Health> asking{.path = "/v1/health", .is_enough = is_daemon};
  const auto replies = co_await ask_each(state, asking);
  for (const auto& [process, health] : replies) {
    if (health && is_daemon(*health)) co_return process;
  }
  for (const auto& [process, health] : replies) {
    if (health) continue;
    if (chosen_control_socket() != nullptr) co_return fail("{}", health.error().message);
    co_return fail("no daemon answers on {}: {}", state.path().native(), health.error().message);
  }
  co_return fail("no daemon is running on {}; start one with 'postern serve'",
                 state.path().native());
}

void remove_stale_control_sockets(const StateDirectory& state) {
  if (chosen_control_socket() != nullptr) return;
  for (const ControlClient& client : ControlClient::all(state)) is_dead(client.socket());
}

}  // namespace postern
