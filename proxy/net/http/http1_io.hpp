// HTTP/1 messages on a stream, for either side.
#pragma once

#include "proxy/io/stream.hpp"
#include "proxy/wire/http/http1.hpp"

namespace postern {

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
  // After a failure: whether the connection failed, as against closing or carrying nonsense.
  bool was_reset() const { return was_reset_; }

 private:
  Task<Verdict<std::string_view>> next_event();

  Stream& stream_;
  Http1Parser<Head> parser_;
  bool finished_ = false;
  bool was_reset_ = false;
};

void write_http1_body(Stream& stream, const Framing& framing, std::string_view piece);
void end_http1_body(Stream& stream, const Framing& framing, const Fields& trailers);

}  // namespace postern
