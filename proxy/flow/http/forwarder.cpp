#include "proxy/flow/http/forwarder.hpp"

#include <array>

#include "proxy/core/latency.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/flow/http/leak_guard.hpp"
#include "proxy/flow/http/token_exchange.hpp"
#include "proxy/flow/http/websocket_relay.hpp"
#include "proxy/flow/llm/model_request.hpp"
#include "proxy/wire/http/websocket.hpp"

namespace postern {
namespace {

std::string request_id_in(const Fields& fields) {
  static constexpr auto names =
      std::to_array<std::string_view>({"x-request-id", "request-id", "x-github-request-id",
                                       "x-amzn-requestid", "x-amz-request-id"});
  for (const auto name : names) {
    if (const auto id = fields.find(name)) return printable(*id, 128);
  }
  return {};
}

Task<Verdict<>> already_refused(Refusal refusal) {
  co_return std::unexpected(std::move(refusal));
}

}  // namespace

Task<Verdict<>> Forwarder::run(OriginExchange& origin, BodyNeeds needs) {
  needs_ = std::move(needs);
  const RequestHead& request = client_.request();
  if (auto counted = outcome_.traffic.count_out(bytes_in_head(request)); !counted) {
    return already_refused(std::move(counted.error()));
  }
  origin.send_head(request);
  if (request.framing.has_body()) return both(upload_while_wanted(origin), download(origin));
  origin.end_body({});
  return download(origin);
}

Task<Verdict<>> Forwarder::upload(OriginExchange& origin) {
  body_.keep_for_replay(origin.could_refuse());
  BodyChain filters = request_filters(client_.request(), needs_, outcome_.traffic);
  BodySource& source = needs_.model != nullptr ? needs_.model->begin_upload() : body_;
  auto ended = co_await filters.pass_on(source, origin);
  if (!ended) co_return pass(ended);
  // An origin that stops reading may have replied; if not, the download fails.
  if (!*ended) co_return {};
  // The reply may have ended already, and the origin still be reading.
  [[maybe_unused]] const auto sent = co_await origin.drain();
  co_return {};
}

Task<> Forwarder::body_declined() {
  while (!reply_ended_ || outcome_.status < 300) co_await reply_ends_;
}

Task<Verdict<>> Forwarder::upload_while_wanted(OriginExchange& origin) {
  auto uploaded = co_await unless(upload(origin), body_declined());
  if (uploaded && !reply_ended_) co_return std::move(*uploaded);
  co_return {};
}

Task<Verdict<ResponseHead>> Forwarder::final_head(OriginExchange& origin) {
  const Stopwatch stopwatch(&Latencies::reply);
  for (std::size_t interim = 0; interim <= limits::interim_replies; ++interim) {
    auto head = co_await origin.read_head();
    if (!head) co_return head;
    if (head->status == 101 && !accepts_websocket(client_.request(), *head)) {
      co_return refuse(Reason::origin_failed,
                       "the origin switched protocols without accepting a WebSocket handshake");
    }
    outcome_.traffic.count_in(head->phrase.size() + bytes_in_fields(head->fields));
    strip_hop_by_hop(head->fields);
    if (needs_.mask) needs_.mask->apply(*head);
    if (!head->is_interim()) co_return head;
    client_.send_head(std::move(*head));
  }
  co_return refuse(Reason::origin_failed, "the origin sent more than {} interim replies",
                   limits::interim_replies);
}

Task<Verdict<>> Forwarder::switch_to_websocket(OriginExchange& origin, ResponseHead& head) {
  if (needs_.reads_reply() && !head.fields.items("Sec-WebSocket-Extensions").empty()) {
    co_return refuse(Reason::origin_failed,
                     "the origin chose a WebSocket extension that was not offered");
  }
  add_websocket_upgrade(head.fields);
  Stream* far = origin.switched_stream();
  Stream* near = far != nullptr ? client_.switch_protocols(head) : nullptr;
  if (near == nullptr) co_return refuse(Reason::origin_failed, "a WebSocket needs HTTP/1.1");
  outcome_.status = head.status;
  outcome_.origin_request_id = request_id_in(head.fields);
  head = {};
  auto filter = needs_.model != nullptr ? needs_.model->socket_filter(*near) : nullptr;
  if (needs_.watch) filter = leak_filter(needs_.watch, std::move(filter));
  auto whole = co_await relay_websocket(*near, *far, needs_.mask, filter.get(), outcome_.traffic);
  if (!whole) co_return pass(whole);
  client_.end_body({});
  co_return {};
}

// Nothing of such a reply goes on until all of it has been read.
Task<Verdict<>> Forwarder::download_tokens(OriginExchange& origin, ResponseHead& head) {
  WipedString body;
  MemoryCharge charge;
  while (true) {
    auto piece = co_await origin.read_body();
    if (!piece) co_return pass(piece);
    if (piece->empty()) break;
    outcome_.traffic.count_in(piece->size());
    if (body.size() + piece->size() > limits::issuing_reply_bytes) {
      co_return refuse(Reason::origin_failed, "a reply that issues tokens may have at most {} MiB",
                       limits::issuing_reply_bytes >> 20U);
    }
    body += *piece;
    charge = MemoryCharge(body.size());
  }
  auto text = needs_.exchange->rewrite(head, body);
  if (!text) co_return pass(text);
  if (needs_.before_reply) co_await needs_.before_reply();
  outcome_.status = head.status;
  outcome_.origin_request_id = request_id_in(head.fields);
  client_.send_head(std::move(head));
  client_.write_body(*text);
  client_.end_body({});
  reply_ended_ = true;
  reply_ends_.notify();
  co_return {};
}

Task<Verdict<>> Forwarder::download(OriginExchange& origin) {
  auto head = co_await final_head(origin);
  if (!head) co_return pass(head);
  if (head->status == 101) co_return co_await switch_to_websocket(origin, *head);
  body_.keep_for_replay(false);
  if (needs_.on_reply) needs_.on_reply(*head);
  if (needs_.exchange != nullptr && head->status < 300 && head->framing.has_body()) {
    co_return co_await download_tokens(origin, *head);
  }
  if (needs_.before_reply) co_await needs_.before_reply();
  auto filters = reply_filters(*head, needs_, outcome_.traffic);
  if (!filters) co_return pass(filters);
  outcome_.status = head->status;
  outcome_.origin_request_id = request_id_in(head->fields);
  client_.send_head(std::move(*head));

  auto ended = co_await filters->pass_on(origin, client_);
  if (filters->source_failed()) cut_ = origin.cut();
  if (!ended) co_return pass(ended);
  if (*ended && origin.lacked_closing_alert()) client_.omit_closing_alert();
  reply_ended_ = *ended;
  reply_ends_.notify();
  co_return {};
}

}  // namespace postern
