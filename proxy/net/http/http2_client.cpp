#include "proxy/net/http/http2_client.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/net/http/http2_connection.hpp"

namespace postern {
namespace {

// For the streams that a client had on their way when it was warned.
constexpr std::chrono::seconds goaway_grace_time{1};

class Http2ClientExchange final : public ClientExchange, public Http2Stream {
 public:
  using Http2Stream::Http2Stream;

  static Task<> serve(std::unique_ptr<Http2ClientExchange> self, const Http2Handler& handler) {
    if (self->read_ && self->closed()) co_return;
    Framing& framing = self->request_.framing;
    if (framing.kind == Framing::Kind::streamed && self->received_nothing_but_end()) {
      framing.kind = self->request_.method == "GET" ? Framing::Kind::none : Framing::Kind::length;
    }
    co_await handler(*self, self->read_);
    while (self->concluding_ && !self->closed() && !self->sent_end()) co_await self->closure();
  }

  RequestHead& request() override { return request_; }
  Task<Verdict<std::string_view>> read_body() override { return receive_piece(); }
  Fields take_trailers() override { return take_received_trailers(); }

  void send_head(ResponseHead head) override {
    if (head.is_interim()) return send_interim(FieldList(head));
    concluding_ = !head.framing.has_body();
    send_reply(FieldList(head), head.framing.has_body());
  }
  void write_body(std::string_view piece) override { send_piece(piece); }
  void end_body(const Fields& trailers) override {
    concluding_ = true;
    send_end(trailers);
  }
  Task<Result<>> drain() override { return await_room(); }
  Task<> reply_sent() override { return await_end_sent(); }

  void abort(Cut cut) override {
    if (cut == Cut::reset) return reset(NGHTTP2_INTERNAL_ERROR);
    concluding_ = true;
    break_off();
  }
  Task<> gone() override {
    while (!broken()) co_await closure();
  }
  Task<> lost_interest() override { return gone(); }

 private:
  bool on_head(FieldBlock& block, bool ends) override {
    if (request_.version == HttpVersion::http2) return false;
    read_ = block.take_request(ends, request_);
    return true;
  }

  RequestHead request_;
  Verdict<> read_;
  bool concluding_ = false;  // what is queued will end the stream
};

class Http2Client final : public Http2Connection {
 public:
  Http2Client(Stream& stream, Http2Handler handler, Parting* parting)
      : Http2Connection(stream, Role::server), handler_(std::move(handler)), parting_(parting) {}

  Jobs& requests() { return requests_; }
  Task<> retire_after(Task<> last_call) {
    auto sending_on = parting_ != nullptr ? send_client_on() : forever();
    sending_on.start();
    co_await last_call;
    retire();
    co_await forever();
  }

 private:
  Task<> send_client_on() {
    co_await parting_->begun();
    warn_of_goaway(Warning::with_last_reply);
    co_await unless(warned_of_goaway(), parting_->patience(limits::client_idle_time));
    warn_of_goaway(Warning::when_idle);
    co_await warned_of_goaway();
    co_await sleep_for(goaway_grace_time);
    send_final_goaway();
  }

  Http2Stream* accept_stream() override {
    if (parting_ != nullptr && parting_->is_overdue()) {
      const bool is_welcome = parting_->takes_requests();
      if (stream_count() > 0 || !is_welcome) warn_of_goaway(Warning::now);
      if (!is_welcome) return nullptr;  // which has the client send it again, on a new connection
    }
    // nghttp2 counts the open streams. A request can outlast its stream for a while.
    if (stream_count() >= limits::http2_streams + limits::http2_reset_burst) return nullptr;
    auto exchange = std::make_unique<Http2ClientExchange>(*this);
    Http2Stream* stream = exchange.get();
    requests_.spawn(Http2ClientExchange::serve(std::move(exchange), handler_));
    return stream;
  }

  Http2Handler handler_;
  Parting* parting_;
  Jobs requests_;
};

}  // namespace

Task<Verdict<>> serve_http2(Stream& stream, Http2Handler handler, Task<> last_call,
                            Parting* parting) {
  Http2Client client(stream, std::move(handler), parting);
  auto retiring = client.retire_after(std::move(last_call));
  retiring.start();
  auto served = co_await client.run(limits::client_idle_time);
  co_await client.requests().join();
  co_return served;
}

}  // namespace postern
