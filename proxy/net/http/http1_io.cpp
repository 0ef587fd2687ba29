#include "proxy/net/http/http1_io.hpp"

namespace postern {

// Stops at the parser's next event, so it also serves to read up to the end of the head.
template <class Head>
Task<Verdict<std::string_view>> Http1Reader<Head>::read_body() {
  while (true) {
    auto step = parser_.next(stream_.input().view());
    if (!step) co_return pass(step);
    stream_.input().consume(step->consumed);
    finished_ = step->event == ParseStep::Event::end;
    if (finished_) stream_.shrink();  // the other direction may go on for hours
    if (step->event != ParseStep::Event::need_more) co_return step->data;

    const auto received = co_await stream_.receive();
    if (!received) {
      failure_ = Http1Failure::reset;
      co_return refuse(Reason::bad_request, "the connection broke: {}", received.error().message);
    }
    if (*received == Received::end) {
      if (auto whole = parser_.finish(); !whole) {
        failure_ = Http1Failure::closed_early;
        co_return pass(whole);
      }
      lacked_closing_alert_ = !stream_.ended_cleanly();
    }
  }
}

template <class Head>
Task<Verdict<Head>> Http1Reader<Head>::read_head() {
  auto event = co_await read_body();
  if (!event) co_return pass(event);
  Head head = parser_.take_head();
  finished_ = !head.framing.has_body();
  if (finished_) stream_.shrink();
  co_return head;
}

template class Http1Reader<RequestHead>;
template class Http1Reader<ResponseHead>;

void write_http1_body(Stream& stream, const Framing& framing, std::string_view piece) {
  if (piece.empty() || !framing.has_body()) return;
  const bool chunked = framing.kind == Framing::Kind::streamed;
  if (chunked) stream.send(chunk_start(piece.size()));
  stream.send(piece);
  if (chunked) stream.send(chunk_end);
}

void end_http1_body(Stream& stream, const Framing& framing, const Fields& trailers) {
  if (framing.kind == Framing::Kind::streamed) stream.send(last_chunk(trailers));
}

}  // namespace postern
