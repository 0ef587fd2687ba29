#include "proxy/net/http/http1_origin.hpp"

#include "proxy/core/text.hpp"
#include "proxy/wire/http/connection_fields.hpp"
#include "proxy/wire/http/http2.hpp"

namespace postern {
namespace {

std::unexpected<Refusal> blame_origin(const Refusal& cause) {
  return refuse(Reason::origin_failed, "the origin's reply can't be read: {}", cause.detail);
}

RequestHead addressed_to_parent(RequestHead head, const Secret& login) {
  head.target = "http://" + head.authority + (head.target == "*" ? "" : head.target);
  // A parent can answer TRACE itself, with the request's own fields.
  if (!login.empty() && !equals_ignoring_case(head.method, "TRACE")) {
    head.fields.add("Proxy-Authorization", login.reveal());
  }
  return head;
}

}  // namespace

Http1OriginExchange::Http1OriginExchange(Dialled connection, History history, Recycle recycle)
    : connection_(std::move(connection)), history_(history), recycle_(std::move(recycle)) {}

Http1OriginExchange::~Http1OriginExchange() {
  Stream& stream = *connection_.stream;
  if (request_sent_ && keep_alive_ && reader_->finished() && !reader_->is_doubtful() &&
      stream.input().empty()) {
    stream.shrink();
    recycle_(std::move(connection_), keep_alive_time_);
  }
}

void Http1OriginExchange::send_head(const RequestHead& head) {
  method_ = head.method;
  request_framing_ = head.framing;
  if (const auto& login = connection_.proxy_authorization) {
    return write_http1_head(*connection_.stream, addressed_to_parent(head, *login));
  }
  write_http1_head(*connection_.stream, head);
}

void Http1OriginExchange::write_body(std::string_view piece) {
  write_http1_body(*connection_.stream, request_framing_, piece);
}

void Http1OriginExchange::end_body(const Fields& trailers) {
  end_http1_body(*connection_.stream, request_framing_, trailers);
  request_sent_ = true;
}

Task<Verdict<ResponseHead>> Http1OriginExchange::read_head() {
  auto head = co_await reader_.emplace(*connection_.stream, method_).read_head();
  if (!head) co_return blame_origin(head.error());
  answered_ = true;
  if (head->status == 407 && connection_.proxy_authorization) {
    co_return refuse(Reason::connect_failed,
                     "the parent proxy wants another user name or password (407)");
  }
  doubtful_ = doubtful_ || reader_->is_doubtful();
  keep_alive_ = head->status >= 200 && head->framing.kind != Framing::Kind::until_close &&
                !doubtful_ && keeps_alive(head->version, head->fields);
  keep_alive_time_ = keep_alive_time(head->fields);
  co_return head;
}

Task<Verdict<std::string_view>> Http1OriginExchange::read_body() {
  auto piece = co_await reader_->read_body();
  if (!piece) co_return blame_origin(piece.error());
  co_return piece;
}

// It may speak HTTP/2 alone, unless it has chosen HTTP/1 or answered in it.
bool Http1OriginExchange::could_refuse() const {
  return history_ == History::fresh && (!peer().verified() || connection_.ignored_alpn);
}

bool Http1OriginExchange::went_stale() const {
  return history_ == History::reused && !answered_ && connection_.stream->input().empty();
}

bool Http1OriginExchange::hints_at_http2() const {
  if (history_ == History::reused || answered_) return false;
  const auto input = connection_.stream->input().view();
  return opens_with_settings(input) || (input.empty() && connection_.ignored_alpn);
}

}  // namespace postern
