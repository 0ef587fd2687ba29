#include "proxy/flow/denial.hpp"

#include <poll.h>

#include <algorithm>

#include "proxy/core/text.hpp"
#include "proxy/wire/http/http1.hpp"
#include "proxy/wire/http/http2.hpp"
#include "proxy/wire/secrets/aws_error.hpp"

namespace postern {
namespace {

std::string describe_subject(const std::optional<Attempt>& attempt) {
  if (!attempt) return "this request";
  const auto destination = attempt->destination.to_string();
  if (attempt->method.empty()) return "the connection to " + destination;
  return fmt::format("{} {}{}", printable(attempt->method, 64), destination,
                     printable(attempt->path, 200));
}

bool calls_grpc(ClientExchange& client) {
  return is_grpc(client.request().version, client.request().fields);
}

void add_grpc_status(Reason reason, std::string_view text, Fields& fields) {
  const int status = http_status_of(reason);
  std::string_view code = "14";    // UNAVAILABLE
  if (status == 400) code = "13";  // INTERNAL
  if (status == 403) code = "7";   // PERMISSION_DENIED
  if (status == 429) code = "8";   // RESOURCE_EXHAUSTED
  std::string message;
  for (const char c : trim(text)) {
    if (c == '%') message += "%25";
    if (c != '%') message += c == '\n' ? ' ' : c;
  }
  fields.add("grpc-status", code);
  fields.add("grpc-message", message);
}

}  // namespace

std::string closing_text_reply(ResponseHead head, std::string_view body) {
  head.framing = {Framing::Kind::length, body.size()};
  head.fields.add("Content-Type", "text/plain");
  head.fields.add("Connection", "close");
  std::string reply;
  write_head(head, reply);
  return reply.append(body);
}

std::string denial_text(const std::optional<Attempt>& attempt, const Refusal& refusal) {
  const bool failed = http_status_of(refusal.reason) >= 500;
  auto text = fmt::format("Postern, this sandbox's proxy, {} {}.\n{}: {}\n",
                          failed ? "could not complete" : "refused", describe_subject(attempt),
                          code_of(refusal.reason), printable(refusal.detail));
  if (!refusal.suggestion.empty()) {
    text += fmt::format("If the task needs it, ask whoever runs the sandbox to add: --allow {}\n",
                        shell_word(printable(refusal.suggestion)));
  } else if (kind_of(refusal.reason) != ReasonKind::failure) {
    text += "If the task needs it, tell whoever runs the sandbox. There is no other way out.\n";
  }
  return text;
}

ResponseHead denial_head(const Refusal& refusal) {
  ResponseHead head{.status = http_status_of(refusal.reason)};
  head.phrase = phrase_of(head.status);
  head.fields.add("X-Postern-Reason", code_of(refusal.reason));
  head.fields.add("Proxy-Status",
                  fmt::format(R"(postern; error={}; details="{}")",
                              proxy_status_error_of(refusal.reason), code_of(refusal.reason)));
  head.fields.add("Cache-Control", "no-store");
  return head;
}

void deny(Flow& flow, ClientExchange& client, const Refusal& cause) {
  const Refusal refusal = flow.refuse(cause);
  ResponseHead head = denial_head(refusal);
  const auto text = denial_text(flow.attempt(), refusal);
  if (const auto for_sdk = aws_error_for(client.request(), code_of(refusal.reason), text)) {
    head.fields.add("Content-Type", for_sdk->content_type);
    return send_text_reply(client, std::move(head), for_sdk->text);
  }
  if (!calls_grpc(client)) return send_text_reply(client, std::move(head), text);
  head.status = 200;
  head.fields.add("Content-Type", "application/grpc");
  add_grpc_status(refusal.reason, text, head.fields);
  client.send_head(std::move(head));
  client.end_body({});
}

void break_off(Flow& flow, ClientExchange& client, const Refusal& refusal, Cut cut) {
  flow.refuse(refusal);
  if (!calls_grpc(client)) return client.abort(cut);
  Fields trailers;
  trailers.add("X-Postern-Reason", code_of(refusal.reason));
  add_grpc_status(refusal.reason, denial_text(flow.attempt(), refusal), trailers);
  client.end_body(trailers);
}

Refusal broken_relay(Stream& origin, const Error& cause) {
  pollfd state{.fd = origin.socket().fd()};
  if (::poll(&state, 1, 0) > 0) {
    return {Reason::origin_failed, "the origin's connection broke: " + cause.message};
  }
  return {Reason::bad_request, "the client's connection broke: " + cause.message};
}

}  // namespace postern
