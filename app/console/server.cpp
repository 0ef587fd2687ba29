#include "app/console/server.hpp"

#include <array>
#include <mutex>

#include "app/console/guard.hpp"
#include "app/console/replies.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/io/off_loop.hpp"

namespace postern {
namespace {

constexpr std::size_t console_token_length = 32;  // 160 bits
constexpr std::size_t console_most_clients = 256;
constexpr std::size_t console_most_body_bytes = 4096;
constexpr std::chrono::seconds console_request_time{10};

OwnReply console_bad_request(const Error& error) {
  return console_problem(400, error.message);
}

struct LogSearch {
  std::function<Result<OwnReply>()> work;
  Result<OwnReply> reply;
  Signal ended;
};

Task<> run_log_search(std::shared_ptr<LogSearch> search) {
  search->reply = co_await off_loop<OwnReply>(std::move(search->work));
  search->ended.notify();
}

}  // namespace

struct ConsoleServer::Route {
  std::string_view method;
  std::string_view pattern;
  Task<OwnReply> (ConsoleServer::*handler)(const Call&);
  bool is_live = false;  // it is not there in a console that only reads the log
};

struct ConsoleServer::Log {
  std::mutex in_use;
  std::optional<AuditIndex> index;
};

ConsoleServer::ConsoleServer(UniqueFd socket, ConsoleSources sources)
    : listener_(std::move(socket)),
      token_(random_id(console_token_length)),
      directories_(std::move(sources.directories)),
      log_(std::make_shared<Log>()),
      chain_(directories_, std::move(sources.keys)) {
  log_->index.emplace(std::move(sources.index));
  if (sources.state) live_.emplace(std::move(*sources.state));
  chain_.start();
}

ConsoleServer::~ConsoleServer() {
  clients_.cancel();
  const std::scoped_lock in_use(log_->in_use);
  log_->index.reset();
}

Task<> ConsoleServer::serve() {
  while (true) {
    UniqueFd client = co_await listener_.accept();
    if (clients_.size() < console_most_clients) clients_.spawn(serve_client(std::move(client)));
  }
}

Task<> ConsoleServer::serve_client(UniqueFd client) {
  Socket socket(std::move(client));
  HttpService service{.bad_request = console_bad_request,
                      .body_limit = console_most_body_bytes,
                      .request_time = console_request_time};
  service.answer = [&](const RequestHead& head, std::string body) {
    return respond(socket, head, std::move(body));
  };
  add_console_protections(service.fields);
  co_await serve_http1(socket, service);
  co_await socket.close_gracefully();
}

Task<std::optional<OwnReply>> ConsoleServer::respond(const Socket& socket, const RequestHead& head,
                                                     std::string body) {
  if (auto refusal = check_console_site(head)) co_return refusal;
  const bool is_get = head.method == "GET";
  if (auto file = console_page_file(head.path()); is_get && file) co_return file;
  if (auto refusal = check_console_token(head, token_)) co_return refusal;
  auto pending = follow(head, std::move(body));
  // The page drops a search as soon as another key is typed.
  auto dropped = is_get ? socket.hung_up() : forever();
  co_return co_await unless(std::move(pending), std::move(dropped));
}

// On a thread, so that a slow search delays no question. One runs at a time, and to its end even if
// its client leaves.
template <auto route>
Task<OwnReply> ConsoleServer::search(const Call& call) {
  co_await searches_.join();
  const auto own = std::make_shared<LogSearch>();
  own->work = [log = log_, query = call.query]() -> Result<OwnReply> {
    const std::scoped_lock in_use(log->in_use);
    if (!log->index) return fail("the console has ended");
    if (auto refreshed = log->index->refresh(); !refreshed) return pass(refreshed);
    return route(*log->index, query);
  };
  searches_.spawn(run_log_search(own));
  co_await own->ended;
  if (!own->reply) co_return console_problem(500, own->reply.error().message);
  co_return std::move(*own->reply);
}

Task<OwnReply> ConsoleServer::follow(const RequestHead& head, std::string body) {
  static constexpr std::array routes{
      Route{"GET", "/api/about", &ConsoleServer::about},
      Route{"GET", "/api/chain", &ConsoleServer::chain},
      Route{"POST", "/api/verify", &ConsoleServer::verify},
      Route{"GET", "/api/extent", &ConsoleServer::search<log_extent_route>},
      Route{"GET", "/api/traffic", &ConsoleServer::search<log_traffic_route>},
      Route{"GET", "/api/records", &ConsoleServer::search<log_records_route>},
      Route{"GET", "/api/open-flows", &ConsoleServer::search<log_open_flows_route>},
      Route{"GET", "/api/flow", &ConsoleServer::search<log_flow_route>},
      Route{"GET", "/api/sessions", &ConsoleServer::search<log_sessions_route>},
      Route{"GET", "/api/live-sessions", &ConsoleServer::live_sessions, true},
      Route{"GET", "/api/live-session", &ConsoleServer::live_session, true},
      Route{"GET", "/api/questions", &ConsoleServer::questions, true},
      Route{"POST", "/api/answer", &ConsoleServer::answer, true},
  };
  const Route* route = match_route(routes, head.method, head.path()).route;
  if (route == nullptr || (route->is_live && !live_)) {
    co_return console_problem(404, "there is no such route");
  }
  const Call call{UrlQuery(head.query()), std::move(body)};
  auto pending = (this->*route->handler)(call);
  co_return co_await pending;
}

Task<OwnReply> ConsoleServer::chain(const Call& /*call*/) {
  co_return console_json(chain_.document());
}

Task<OwnReply> ConsoleServer::verify(const Call& call) {
  chain_.start();
  return chain(call);
}

Task<OwnReply> ConsoleServer::questions(const Call& /*call*/) {
  OwnReply reply{.content_type = "application/jsonl", .stream_framing = Framing::Kind::until_close};
  reply.stream = [this](ReplyStream& page) { return live_->stream_questions(page); };
  co_return reply;
}

Task<OwnReply> ConsoleServer::about(const Call& /*call*/) {
  json::array directories;
  for (const auto& directory : directories_) directories.push_back(to_json(directory.native()));
  json::object document;
  document["live"] = live_.has_value();
  document["directories"] = std::move(directories);
  document["evasions"] = to_json(normalize({.reasons = {"evasion"}}).value().reasons);
  co_return console_json(std::move(document));
}

}  // namespace postern
