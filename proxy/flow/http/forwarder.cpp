#include "proxy/flow/http/forwarder.hpp"

#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"
#include "proxy/flow/http/websocket_relay.hpp"
#include "proxy/wire/http/websocket.hpp"

namespace postern {
namespace {

std::uint64_t bytes_in_fields(const Fields& fields) {
  std::uint64_t size = 0;
  for (const auto& field : fields) size += field.name.size() + field.value.size() + 4;
  return size;
}

std::string request_id_in(const Fields& fields) {
  static constexpr auto names =
      std::to_array<std::string_view>({"x-request-id", "request-id", "x-github-request-id",
                                       "x-amzn-requestid", "x-amz-request-id"});
  for (const auto name : names) {
    if (const auto id = fields.find(name)) return printable(*id, 128);
  }
  return {};
}

Task<Verdict<>> await_revocation() {
  co_await forever();
  co_return {};
}

}  // namespace

std::uint64_t bytes_in_head(const RequestHead& request) {
  return request.method.size() + request.target.size() + bytes_in_fields(request.fields);
}

Task<Verdict<>> Forwarder::run(OriginExchange& origin, std::shared_ptr<const Mask> mask) {
  mask_ = std::move(mask);
  const RequestHead& request = client_.request();
  if (!outcome_.traffic.count_out(bytes_in_head(request))) return await_revocation();
  origin.send_head(request);
  if (request.framing.has_body()) return both(upload_while_wanted(origin), download(origin));
  origin.end_body({});
  return download(origin);
}

// Only HTTP/2 can say that it has not acted on a request.
void Forwarder::keep_for_replay(const OriginExchange& origin, std::string_view piece) {
  can_replay_ = can_replay() && origin.version() == HttpVersion::http2 &&
                replay_.size() + piece.size() <= limits::replayed_body_bytes;
  if (can_replay_) {
    replay_ += piece;
  } else {
    std::string().swap(replay_);
  }
  replay_charge_ = MemoryCharge(replay_.size());
}

Task<Verdict<>> Forwarder::upload(OriginExchange& origin) {
  if (!replay_.empty() && !outcome_.traffic.count_out(replay_.size())) co_await forever();
  origin.write_body(replay_);
  while (!request_trailers_) {
    auto piece = co_await body_.read();
    if (!piece) co_return pass(piece);
    if (piece->empty()) {
      request_trailers_ = client_.take_trailers();
      break;
    }
    keep_for_replay(origin, *piece);
    if (!outcome_.traffic.count_out(piece->size())) co_await forever();
    origin.write_body(*piece);
    // An origin that stops reading may have replied; if not, the download fails.
    const auto drained = co_await origin.drain();
    if (!drained) co_return {};
  }
  if (!outcome_.traffic.count_out(bytes_in_fields(*request_trailers_))) co_await forever();
  origin.end_body(*request_trailers_);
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
  for (std::size_t interim = 0; interim <= limits::interim_replies; ++interim) {
    auto head = co_await origin.read_head();
    if (!head) co_return head;
    if (head->status == 101 && !accepts_websocket(client_.request(), *head)) {
      co_return refuse(Reason::origin_failed,
                       "the origin switched protocols without accepting a WebSocket handshake");
    }
    outcome_.traffic.bytes_in += head->phrase.size() + bytes_in_fields(head->fields);
    strip_hop_by_hop(head->fields);
    if (mask_) mask_->apply(*head);
    if (!head->is_interim()) co_return head;
    client_.send_head(std::move(*head));
  }
  co_return refuse(Reason::origin_failed, "the origin sent more than {} interim replies",
                   limits::interim_replies);
}

Task<Verdict<>> Forwarder::switch_to_websocket(OriginExchange& origin, ResponseHead& head) {
  if (mask_ && !head.fields.items("Sec-WebSocket-Extensions").empty()) {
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
  auto whole = co_await relay_websocket(*near, *far, mask_, outcome_.traffic);
  if (!whole) co_return pass(whole);
  client_.end_body({});
  co_return {};
}

Task<Verdict<>> Forwarder::write_masked(BodyMasker& masker, std::string_view piece) {
  while (true) {
    const auto part = piece.substr(0, masker.piece_limit());
    auto masked = masker.feed(part);
    if (!masked) co_return pass(masked);
    client_.write_body(*masked);
    piece.remove_prefix(part.size());
    if (piece.empty()) co_return {};
    co_await next_turn();
  }
}

Task<Verdict<>> Forwarder::download(OriginExchange& origin) {
  auto head = co_await final_head(origin);
  if (!head) co_return pass(head);
  if (head->status == 101) co_return co_await switch_to_websocket(origin, *head);
  std::string().swap(replay_);
  replay_charge_ = {};
  std::optional<BodyMasker> masker;
  if (mask_ && head->framing.has_body()) {
    auto opened = BodyMasker::open(mask_, *head);
    if (!opened) co_return pass(opened);
    masker.emplace(std::move(*opened));
  }
  outcome_.status = head->status;
  outcome_.origin_request_id = request_id_in(head->fields);
  client_.send_head(std::move(*head));

  while (true) {
    auto piece = co_await origin.read_body();
    if (!piece) {
      cut_ = origin.cut();
      co_return pass(piece);
    }
    if (piece->empty()) break;
    outcome_.traffic.bytes_in += piece->size();
    if (masker) {
      auto written = co_await write_masked(*masker, *piece);
      if (!written) co_return written;
    } else {
      client_.write_body(*piece);
    }
    const auto drained = co_await client_.drain();
    if (!drained) co_return {};
  }
  Fields trailers = origin.take_trailers();
  if (masker) {
    auto rest = masker->finish();
    if (!rest) co_return pass(rest);
    client_.write_body(*rest);
  }
  if (mask_) mask_->apply(trailers);
  client_.end_body(trailers);
  reply_ended_ = true;
  reply_ends_.notify();
  co_return {};
}

}  // namespace postern
