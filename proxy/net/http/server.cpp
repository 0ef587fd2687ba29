#include "proxy/net/http/server.hpp"

#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"
#include "proxy/net/http/http1_client.hpp"

namespace postern {
namespace {

ResponseHead head_of_own_reply(const OwnReply& reply) {
  ResponseHead head{.status = reply.status, .phrase = std::string(phrase_of(reply.status))};
  head.fields.add("Content-Type", reply.content_type);
  for (const auto& [name, value] : reply.fields) head.fields.add(name, value);
  return head;
}

// Gives the body.
Task<Result<std::string>> read_served_request(Http1ClientExchange& client, std::size_t limit) {
  const auto unreadable = [&client](const Refusal& cause) {
    const bool early = client.failure() == Http1Failure::closed_early;
    return fail("{}", early ? "the connection closed early" : cause.detail);
  };
  const auto head = co_await client.read_request();
  if (!head) co_return unreadable(head.error());
  auto body = co_await read_whole_body(client, limit);
  if (!body) co_return unreadable(body.error());
  if (!*body) co_return fail("the body is larger than {} bytes", limit);
  co_return std::move(**body);
}

Task<> stream_own_reply(Stream& stream, const OwnReply& reply) {
  ResponseHead head = head_of_own_reply(reply);
  head.framing.kind = reply.stream_framing;
  head.fields.add("Connection", "close");
  write_http1_head(stream, head);
  ReplyStream body(stream, head.framing);
  co_await reply.stream(body);
}

}  // namespace

Task<bool> serve_one_request(Stream& stream, const HttpService& service) {
  if (service.keeps_alive) {
    const bool has_begun = co_await await_http1_request(stream);
    if (!has_begun) co_return false;
  }
  Http1ClientExchange client(stream);
  const auto deadline = Clock::now() + service.request_time;
  auto body =
      co_await unless(read_served_request(client, service.body_limit), sleep_until(deadline));
  // The exchange's own limit on a head may have come in the same turn.
  if (!body || (!*body && Clock::now() >= deadline)) co_return false;

  std::optional<OwnReply> reply;
  if (*body) {
    auto pending = service.answer(client.request(), std::move(**body));
    reply = co_await pending;
    if (!reply) co_return false;
  } else {
    reply = service.bad_request(body->error());
  }
  for (const auto& [name, value] : service.fields) reply->fields.add(name, value);
  if (reply->stream) {
    co_await stream_own_reply(stream, *reply);
    co_return false;
  }
  const RequestHead& head = client.request();
  const bool goes_on = *body && service.keeps_alive && keeps_alive(head.version, head.fields);
  if (!goes_on) client.close_after_reply();
  send_reply(client, *reply);
  if (!goes_on) co_return false;
  co_return co_await client.conclude();
}

Task<Result<>> ReplyStream::send(std::string_view text) {
  write_http1_body(stream_, framing_, text);
  return stream_.drain();
}

void send_text_reply(ClientExchange& client, ResponseHead head, std::string_view body) {
  if (!head.fields.find("Content-Type")) head.fields.add("Content-Type", "text/plain");
  head.fields.add("Content-Length", std::to_string(body.size()));
  const bool has_body = client.request().method != "HEAD";
  if (has_body) head.framing = {Framing::Kind::length, body.size()};
  client.send_head(std::move(head));
  if (has_body) client.write_body(body);
  client.end_body({});
}

void send_reply(ClientExchange& client, const OwnReply& reply) {
  send_text_reply(client, head_of_own_reply(reply), reply.body);
}

Task<> serve_http1(Stream& stream, const HttpService& service) {
  bool open = true;
  while (open) open = co_await serve_one_request(stream, service);
}

std::optional<std::string> match_route_pattern(std::string_view pattern, std::string_view path) {
  const auto wanted = split(pattern, '/');
  const auto given = split(path, '/');
  if (wanted.size() != given.size()) return std::nullopt;
  std::string name;
  for (std::size_t at = 0; at < wanted.size(); ++at) {
    if (wanted[at].starts_with('{')) {
      name = percent_decode(given[at]);
    } else if (wanted[at] != given[at]) {
      return std::nullopt;
    }
  }
  return name;
}

}  // namespace postern
