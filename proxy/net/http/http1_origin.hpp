#pragma once

#include <functional>

#include "proxy/net/dial/dialer.hpp"
#include "proxy/net/http/exchange.hpp"
#include "proxy/net/http/http1_io.hpp"

namespace postern {

// One exchange with an origin that speaks HTTP/1.
class Http1OriginExchange final : public OriginExchange {
 public:
  enum class History { fresh, reused };
  // Gets the connection back if it can carry another request, with how long the origin said that it
  // would wait for one.
  using Recycle = std::function<void(Dialled, std::optional<std::chrono::seconds>)>;

  Http1OriginExchange(Dialled connection, History history, Recycle recycle);
  ~Http1OriginExchange() override;

  const Peer& peer() const override { return connection_.peer; }
  HttpVersion version() const override { return HttpVersion::http11; }
  void send_head(const RequestHead& head) override;
  void write_body(std::string_view piece) override;
  void end_body(const Fields& trailers) override;
  Task<Result<>> drain() override { return connection_.stream->drain(); }
  Task<Verdict<ResponseHead>> read_head() override;
  Task<Verdict<std::string_view>> read_body() override;
  Fields take_trailers() override { return reader_->take_trailers(); }
  Stream* switched_stream() override { return connection_.stream.get(); }
  bool lacked_closing_alert() const override { return reader_->lacked_closing_alert(); }
  bool could_refuse() const override;
  bool went_stale() const override;
  bool hints_at_http2() const override;
  Cut cut() const override {
    return reader_->failure() == Http1Failure::reset ? Cut::reset : Cut::close;
  }

 private:
  Dialled connection_;
  History history_;
  Recycle recycle_;
  std::optional<std::chrono::seconds> keep_alive_time_;
  std::string method_;
  Framing request_framing_;
  std::optional<Http1Reader<ResponseHead>> reader_;
  bool request_sent_ = false;
  bool answered_ = false;
  bool keep_alive_ = false;
  bool doubtful_ = false;  // any head was, an interim one included
};

}  // namespace postern
