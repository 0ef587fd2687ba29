#pragma once

#include "proxy/net/dial/dialer.hpp"
#include "proxy/net/http/exchange.hpp"
#include "proxy/net/http/http2_connection.hpp"

namespace postern {

// A connection to an origin that speaks HTTP/2. Its exchanges keep it alive.
class Http2Origin : public std::enable_shared_from_this<Http2Origin> {
 public:
  explicit Http2Origin(Dialled dialled)
      : dialled_(std::move(dialled)), http2_(*dialled_.stream, Http2Connection::Role::client) {}

  // Serves the connection until it ends.
  Task<> run();
  Task<bool> greeting() { return http2_.greeting(); }
  void retire() { http2_.retire(); }

  const Peer& peer() const { return dialled_.peer; }
  bool is_idle() const { return exchanges_ == 0; }
  bool has_room() const { return exchanges_ < http2_.stream_limit(); }
  Clock::duration silence() const { return http2_.silence(); }
  std::unique_ptr<OriginExchange> open_exchange();

 private:
  class StreamExchange;

  Dialled dialled_;
  Http2Connection http2_;
  std::size_t exchanges_ = 0;
  bool has_answered_ = false;
};

}  // namespace postern
