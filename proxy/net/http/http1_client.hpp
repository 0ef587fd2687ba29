#pragma once

#include "proxy/net/http/exchange.hpp"
#include "proxy/net/http/http1_io.hpp"
#include "proxy/net/http/parting.hpp"

namespace postern {

// Waits for the first byte of the next request, holding no buffer. False if none will come.
Task<bool> await_http1_request(Stream& stream, Parting* parting = nullptr);

// One exchange with a client that speaks HTTP/1.
class Http1ClientExchange final : public ClientExchange {
 public:
  explicit Http1ClientExchange(Stream& stream, const Parting* parting = nullptr)
      : stream_(stream), parting_(parting), reader_(stream) {}
  ~Http1ClientExchange() override;

  // After a failure a reply can still be sent.
  Task<Verdict<>> read_request();
  Http1Failure failure() const { return reader_.failure(); }
  void close_after_reply() { keep_alive_ = false; }
  // Once the reply has ended or been aborted. Gives false when the connection is over.
  Task<bool> conclude();

  RequestHead& request() override { return request_; }
  Task<Verdict<std::string_view>> read_body() override { return reader_.read_body(); }
  Fields take_trailers() override { return reader_.take_trailers(); }
  void send_head(ResponseHead head) override;
  void write_body(std::string_view piece) override;
  void end_body(const Fields& trailers) override;
  Task<Result<>> drain() override { return stream_.drain(); }
  Task<> reply_sent() override;
  void abort(Cut cut) override;
  void omit_closing_alert() override;
  Stream* switch_protocols(const ResponseHead& head) override;
  Task<> gone() override { return stream_.socket().broken(); }
  Task<> lost_interest() override { return stream_.socket().hung_up(); }

 private:
  Stream& stream_;
  const Parting* parting_;
  Http1Reader<RequestHead> reader_;
  RequestHead request_;
  Framing reply_framing_;
  bool keep_alive_ = false;
  bool closing_ends_reply_ = false;
  bool replied_ = false;
  std::optional<Cut> cut_;
};

}  // namespace postern
