// HTTP/1 messages on a stream, for either side.
#pragma once

#include "proxy/io/stream.hpp"
#include "proxy/wire/http/http1.hpp"

namespace postern {

enum class Http1Failure {
  malformed,
  reset,
  closed_early,
};

// Reads one message.
template <class Head>
class Http1Reader {
 public:
  explicit Http1Reader(Stream& stream, std::string_view answered_method = {})
      : stream_(stream), parser_(answered_method) {}

  Task<Verdict<Head>> read_head();
  // As `Exchange::read_body`.
  Task<Verdict<std::string_view>> read_body();
  Fields take_trailers() { return parser_.take_trailers(); }

  bool finished() const { return finished_; }
  bool is_doubtful() const { return parser_.is_doubtful(); }
  // Whether the message ended with a close that lacked TLS's closing alert.
  bool lacked_closing_alert() const { return lacked_closing_alert_; }
  // After a failure.
  Http1Failure failure() const { return failure_; }

 private:
  Stream& stream_;
  Http1Parser<Head> parser_;
  bool finished_ = false;
  bool lacked_closing_alert_ = false;
  Http1Failure failure_ = Http1Failure::malformed;
};

// All that `read_body` of a reader or an exchange still gives, or nothing if that is over `limit`.
template <class Reader>
Task<Verdict<std::optional<std::string>>> read_whole_body(Reader& reader, std::size_t limit) {
  std::string body;
  while (true) {
    auto piece = co_await reader.read_body();
    if (!piece) co_return pass(piece);
    if (piece->empty()) co_return std::move(body);
    if (piece->size() > limit - body.size()) co_return std::nullopt;
    body += *piece;
  }
}

template <class Head>
void write_http1_head(Stream& stream, const Head& head) {
  std::string text;
  write_head(head, text);
  stream.send(text);
}
void write_http1_body(Stream& stream, const Framing& framing, std::string_view piece);
void end_http1_body(Stream& stream, const Framing& framing, const Fields& trailers);

}  // namespace postern
