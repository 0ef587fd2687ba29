#include "proxy/flow/forwarder.hpp"

#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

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

Task<Verdict<>> Forwarder::upload(OriginExchange& origin) {
  while (true) {
    auto piece = co_await client_.read_body();
    if (!piece) co_return pass(piece);
    if (piece->empty()) break;
    if (!outcome_.traffic.count_out(piece->size())) co_await forever();
    origin.write_body(*piece);
    // An origin that stops reading may have replied; if not, the download fails.
    const auto drained = co_await origin.drain();
    if (!drained) co_return {};
  }
  const Fields trailers = client_.take_trailers();
  if (!outcome_.traffic.count_out(bytes_in_fields(trailers))) co_await forever();
  origin.end_body(trailers);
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
    if (head->status == 101) {
      co_return refuse(Reason::origin_failed, "the origin switched protocols unasked");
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
