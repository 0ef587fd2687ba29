// Answering HTTP requests ourselves. The control API, the console and `postern.internal` each bring
// a table of routes, a guard and a form for errors.
#pragma once

#include <functional>

#include "proxy/io/stream.hpp"
#include "proxy/net/http/exchange.hpp"

namespace postern {

// The body of a reply that goes on until one side leaves. It is never marked as complete.
class ReplyStream {
 public:
  ReplyStream(Stream& stream, Framing framing) : stream_(stream), framing_(framing) {}

  // Queues the text at once, then waits as `Stream::drain` does.
  Task<Result<>> send(std::string_view text);
  Task<> client_left() { return stream_.discard_input(); }

 private:
  Stream& stream_;
  Framing framing_;
};

struct OwnReply {
  std::string body;
  std::string_view content_type = "text/plain";
  int status = 200;
  Fields fields;
  // In place of `body`, and only through `serve_http1`.
  std::function<Task<>(ReplyStream&)> stream;
  Framing::Kind stream_framing = Framing::Kind::streamed;
};

// A whole reply. The body is left out for HEAD.
void send_text_reply(ClientExchange& client, ResponseHead head, std::string_view body);
void send_reply(ClientExchange& client, const OwnReply& reply);

struct HttpService {
  // Giving nothing ends the connection.
  std::function<Task<std::optional<OwnReply>>(const RequestHead&, std::string body)> answer;
  OwnReply (*bad_request)(const Error&);
  std::size_t body_limit;
  Clock::duration request_time;  // to read one
  bool keeps_alive = false;      // or else a connection carries one request
  Fields fields;                 // for every reply
};

// Says whether the connection may carry another.
Task<bool> serve_one_request(Stream& stream, const HttpService& service);
// Finishes when the connection will carry no more requests, and leaves closing it to the caller.
Task<> serve_http1(Stream& stream, const HttpService& service);

// If the path fits the pattern: the decoded segment that stands for its last `{...}`.
std::optional<std::string> match_route_pattern(std::string_view pattern, std::string_view path);

template <class Route>
struct RouteMatch {
  const Route* route = nullptr;
  std::string name;  // as `match_route_pattern` gives it
  // Without a route, those that the path takes: some mean 405, and none 404.
  std::vector<std::string> methods;
};

// Each route has a `method` and a `pattern`.
template <class Routes>
auto match_route(const Routes& routes, std::string_view method, std::string_view path) {
  RouteMatch<typename Routes::value_type> match;
  for (const auto& route : routes) {
    auto name = match_route_pattern(route.pattern, path);
    if (!name) continue;
    if (route.method == method) return decltype(match){&route, std::move(*name)};
    match.methods.emplace_back(route.method);
  }
  return match;
}

}  // namespace postern
