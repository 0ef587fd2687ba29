#include "app/console/server.hpp"

#include "app/api/http.hpp"
#include "app/console/guard.hpp"
#include "app/console/page_files.hpp"
#include "proxy/core/crypto.hpp"

namespace postern {
namespace {

constexpr std::size_t console_token_length = 32;  // 160 bits
constexpr std::size_t console_most_clients = 256;
constexpr std::size_t console_most_body_bytes = 4096;
constexpr std::chrono::seconds console_request_time{10};

struct ConsoleRequest {
  RequestHead head;
  std::string body;
};

Task<Result<ConsoleRequest>> read_console_request(Socket& socket) {
  MessageReader<RequestHead> reader(socket);
  auto head = co_await reader.head();
  if (!head) co_return pass(head);
  auto body = co_await reader.body(console_most_body_bytes);
  if (!body) co_return pass(body);
  co_return ConsoleRequest{std::move(*head), std::move(*body)};
}

void send_console_head(Socket& socket, int status, std::string_view type, Framing framing) {
  ResponseHead head{.status = status, .framing = framing};
  head.fields.add("Content-Type", type);
  head.fields.add("Connection", "close");
  if (status == 401) head.fields.add("WWW-Authenticate", "Bearer");
  add_console_protections(head.fields);
  std::string bytes;
  write_head(head, bytes);
  socket.send(bytes);
}

void send_console_reply(Socket& socket, int status, std::string_view type, std::string_view body) {
  send_console_head(socket, status, type, {Framing::Kind::length, body.size()});
  socket.send(body);
}

void send_console_problem(Socket& socket, const ConsoleProblem& problem) {
  send_console_reply(socket, problem.status, "text/plain; charset=utf-8", problem.message + "\n");
}

void send_console_result(Socket& socket, const ConsoleResult& result) {
  if (result) {
    send_console_reply(socket, 200, "application/json", write_json(*result));
  } else {
    send_console_problem(socket, result.error());
  }
}

}  // namespace

ConsoleServer::ConsoleServer(UniqueFd socket, ConsoleSources sources)
    : listener_(std::move(socket)),
      token_(random_id(console_token_length)),
      directories_(std::move(sources.directories)),
      log_(std::move(sources.index)),
      chain_(directories_, std::move(sources.keys)) {
  if (sources.state) live_.emplace(std::move(*sources.state));
  chain_.start();
}

Task<> ConsoleServer::serve() {
  while (true) {
    UniqueFd client = co_await listener_.accept();
    if (clients_.size() < console_most_clients) clients_.spawn(serve_client(std::move(client)));
  }
}

Task<> ConsoleServer::serve_client(UniqueFd client) {
  Socket socket(std::move(client));
  const auto request = co_await within(console_request_time, read_console_request(socket));
  if (!request) co_return;
  if (*request) {
    co_await respond(socket, (*request)->head, (*request)->body);
  } else {
    send_console_problem(socket, {400, request->error().message});
  }
  co_await socket.close_gracefully();
}

Task<> ConsoleServer::respond(Socket& socket, const RequestHead& head, const std::string& body) {
  auto admitted = check_console_site(head);
  const bool is_get = head.method == "GET";
  const auto file = find_page_file(head.path());
  if (admitted && is_get && file) {
    send_console_reply(socket, 200, file->content_type, file->text);
    co_return;
  }
  if (admitted) admitted = check_console_token(head, token_);
  if (!admitted) {
    send_console_problem(socket, admitted.error());
  } else if (is_get && head.path() == "/api/questions" && live_) {
    send_console_head(socket, 200, "application/jsonl", {Framing::Kind::until_close, 0});
    co_await live_->stream_questions(socket);
  } else if (is_get) {
    // The page drops a search as soon as another key is typed.
    const auto result = co_await unless(get(head), socket.hung_up());
    if (result) send_console_result(socket, *result);
  } else {
    const auto result = co_await post(head, body);
    send_console_result(socket, result);
  }
}

Task<ConsoleResult> ConsoleServer::get(const RequestHead& head) {
  const auto path = head.path();
  const ConsoleQuery query(head.target);
  if (path == "/api/about") co_return about();
  if (path == "/api/chain") co_return chain_.document();
  if (const LogRoute route = find_log_route(path)) co_return co_await log_.run(route, query);
  if (live_ && path == "/api/live-sessions") co_return co_await live_->sessions();
  if (live_ && path == "/api/live-session") co_return co_await live_->session(query.one("id"));
  co_return console_problem(404, "there is no such route");
}

Task<ConsoleResult> ConsoleServer::post(const RequestHead& head, const std::string& body) {
  if (head.method != "POST") co_return console_problem(404, "there is no such route");
  const ConsoleQuery query(head.target);
  if (head.path() == "/api/verify") {
    chain_.start();
    co_return chain_.document();
  }
  if (live_ && head.path() == "/api/answer")
    co_return co_await live_->answer(query.one("id"), body);
  co_return console_problem(404, "there is no such route");
}

json::value ConsoleServer::about() const {
  json::array directories;
  for (const auto& directory : directories_) directories.push_back(to_json(directory.native()));
  json::object document;
  document["live"] = live_.has_value();
  document["directories"] = std::move(directories);
  AuditFilter evasions;
  evasions.reasons.emplace_back("evasion");
  document["evasions"] = to_json(normalize(evasions).value_or(evasions).reasons);
  return document;
}

}  // namespace postern
