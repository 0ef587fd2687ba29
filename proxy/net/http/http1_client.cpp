#include "proxy/net/http/http1_client.hpp"

#include "proxy/core/limits.hpp"

namespace postern {

Task<bool> await_http1_request(Stream& stream, Parting* parting) {
  if (!stream.input().empty()) {
    co_await next_turn();  // a long pipeline must not hold up other connections
    co_return true;
  }
  auto patience = parting != nullptr ? parting->patience(limits::client_idle_time)
                                     : sleep_for(limits::client_idle_time);
  const auto received = co_await unless(stream.receive(), std::move(patience));
  co_return received && *received == Received::data;
}

Http1ClientExchange::~Http1ClientExchange() {
  const bool broken_off = reply_framing_.has_body() && !replied_;
  if (broken_off && cut_ != Cut::close) stream_.socket().reset_on_close();
}

Task<Verdict<>> Http1ClientExchange::read_request() {
  auto head = co_await within(limits::head_time, reader_.read_head());
  if (!head) {
    co_return refuse(Reason::limit_exceeded, "the request's head took more than {} s",
                     limits::head_time.count());
  }
  if (!*head) co_return pass(*head);
  request_ = std::move(**head);
  keep_alive_ = keeps_alive(request_.version, request_.fields);
  co_return {};
}

void Http1ClientExchange::send_head(ResponseHead head) {
  const bool is_old = request_.version == HttpVersion::http10;
  if (head.is_interim()) {
    if (is_old) return;
  } else {
    const bool unframed = is_old && head.framing.kind == Framing::Kind::streamed;
    if (unframed) head.framing.kind = Framing::Kind::until_close;
    closing_ends_reply_ = head.framing.kind == Framing::Kind::until_close &&
                          (unframed || &stream_ == &stream_.socket());
    reply_framing_ = head.framing;
    const bool body_declined = head.status >= 300 && !reader_.finished();
    if (body_declined || head.framing.kind == Framing::Kind::until_close) keep_alive_ = false;
    if (parting_ != nullptr && parting_->has_begun()) keep_alive_ = false;
    if (!keep_alive_) head.fields.add("Connection", "close");
    if (keep_alive_ && is_old) head.fields.add("Connection", "keep-alive");
  }
  write_http1_head(stream_, head);
}

void Http1ClientExchange::write_body(std::string_view piece) {
  write_http1_body(stream_, reply_framing_, piece);
}

void Http1ClientExchange::end_body(const Fields& trailers) {
  end_http1_body(stream_, reply_framing_, trailers);
  replied_ = true;
}

Task<> Http1ClientExchange::reply_sent() {
  co_await stream_.flush();
}

void Http1ClientExchange::abort(Cut cut) {
  cut_ = closing_ends_reply_ ? Cut::reset : cut;
}

void Http1ClientExchange::omit_closing_alert() {
  if (reply_framing_.kind == Framing::Kind::until_close) cut_ = Cut::close;
}

Stream* Http1ClientExchange::switch_protocols(const ResponseHead& head) {
  keep_alive_ = false;
  write_http1_head(stream_, head);
  return &stream_;
}

Task<bool> Http1ClientExchange::conclude() {
  if (cut_ == Cut::close) {
    stream_.push();
    co_await stream_.socket().close_gracefully();
    co_return false;
  }
  if (cut_ || !replied_) {
    stream_.push();
    co_return false;
  }
  if (keep_alive_ && reader_.finished()) {
    const auto drained = co_await stream_.drain();
    co_return drained.has_value();
  }
  co_await stream_.close_gracefully();
  co_return false;
}

}  // namespace postern
