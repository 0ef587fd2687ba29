// The input is what an HTTP/2 client sends after its preface. Each request is answered with itself.
#include "net/far_end.hpp"
#include "proxy/net/http/http2_client.hpp"
#include "target.hpp"
#include "wire/http1_properties.hpp"

namespace postern {
namespace {

void ensure_same_in_http1(const Reading<RequestHead>& request) {
  ensure_plain_fields(request.head->fields);
  ensure_plain_fields(request.trailers);
  const auto written = write_message(request);
  const auto again = read_in_pieces<RequestHead>(written, written.size());
  if (again.reason == Reason::limit_exceeded) return;
  ensure(again.whole && again.rest.empty(), "a stream is exactly one request in HTTP/1");
  ensure(again.head->method == request.head->method && again.head->target == request.head->target &&
             again.body == request.body,
         "its method, target and body stay as they were");
  for (const auto& [name, value] : request.head->fields) {
    ensure(
        name == "content-length" || std::ranges::count(again.head->fields, Field{name, value}) > 0,
        "so do its fields");
  }
}

Task<> echo(ClientExchange& client, const Verdict<>& read) {
  if (!read || client.request().method == "CONNECT") co_return;
  Reading<RequestHead> request{.head = client.request()};
  while (true) {
    const auto piece = co_await client.read_body();
    if (!piece) co_return;
    if (piece->empty()) break;
    request.body += *piece;
    const Framing& framing = request.head->framing;
    ensure(framing.kind == Framing::Kind::streamed || request.body.size() <= framing.length,
           "no byte past the declared length is given out");
  }
  request.trailers = client.take_trailers();
  ensure_same_in_http1(request);
  client.send_head(
      {.status = 200, .fields = request.head->fields, .framing = {Framing::Kind::streamed}});
  client.write_body(request.body);
  client.end_body(request.trailers);
}

Task<> serve(UniqueFd fd) {
  Socket socket(std::move(fd));
  std::ignore = co_await serve_http2(socket, echo, forever());
}

Task<> converse(std::string_view input) {
  FarEnd client;
  const std::function<bool()> receive = [&client] { return client.receive(); };
  Jobs server;
  server.spawn(serve(client.take_other_end()));
  client.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
  // The second half meets streams that are under way or over.
  const auto half = input.size() / 2;
  client.send(input.substr(0, half));
  co_await settle(receive);
  client.send(input.substr(half));
  co_await settle(receive);
  client.finish_sending();
  co_await settle(receive);
  ensure(server.size() == 0, "nothing outlasts the client");
}

}  // namespace

void fuzz(std::string_view input) {
  Loop loop;
  loop.run(converse(input));
}

}  // namespace postern
