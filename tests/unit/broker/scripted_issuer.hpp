// An issuer on loopback that answers as no real one can be made to.
#pragma once

#include <deque>

#include "proxy/io/sockets.hpp"
#include "proxy/ipc/source_settings.hpp"
#include "proxy/net/http/http1_client.hpp"

namespace postern {

inline SourceSettings given_value(std::string_view value) {
  return {.type = "value", .values = {{"value", std::string(value)}}};
}

class ScriptedIssuer {
 public:
  struct Reply {
    int status = 0;  // none: it hangs up
    std::string body;
    std::string fields;
    std::function<void()> before;
  };
  static constexpr int silence = -1;  // as a status: it waits until the caller gives up

  ScriptedIssuer() { jobs_.spawn(serve()); }

  std::string url() const { return "http://" + local_endpoint(listener_.fd()).value().to_string(); }

  std::deque<Reply> replies;
  std::vector<std::string> requests;  // `METHOD TARGET BODY`

 private:
  Task<> serve() {
    while (true) {
      auto accepted = co_await listener_.accept();
      Socket socket(std::move(accepted));
      co_await answer(socket);
      co_await socket.close_gracefully();
    }
  }

  Task<> answer(Socket& socket) {
    Http1ClientExchange client(socket);
    std::ignore = co_await client.read_request();
    std::string request = client.request().method + " " + client.request().target + " ";
    for (bool more = client.request().framing.has_body(); more;) {
      const auto piece = co_await client.read_body();
      request += piece.value_or("");
      more = piece && !piece->empty();
    }
    requests.push_back(std::move(request));
    if (replies.empty()) co_return;
    const Reply reply = std::move(replies.front());
    replies.pop_front();
    if (reply.before) reply.before();
    if (reply.status == silence) std::ignore = co_await socket.receive();
    if (reply.status <= 0) co_return;
    socket.send(fmt::format("HTTP/1.1 {} \r\nContent-Length: {}\r\n{}\r\n{}", reply.status,
                            reply.body.size(), reply.fields, reply.body));
  }

  Listener listener_{listen_tcp({*IpAddress::parse("127.0.0.1"), 0}).value()};
  Jobs jobs_;
};

}  // namespace postern
