// One request with its reply, on either side of the proxy and in any version of HTTP. Each
// direction belongs to one task at a time.
#pragma once

#include "proxy/core/reason.hpp"
#include "proxy/io/task.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

class Peer;
class Stream;

class BodySource {
 public:
  BodySource() = default;
  BodySource(const BodySource&) = delete;
  BodySource& operator=(const BodySource&) = delete;
  virtual ~BodySource() = default;

  // The next piece, which lasts until the next call. Empty at the end.
  virtual Task<Verdict<std::string_view>> read_body() = 0;
  // Once the body has ended.
  virtual Fields take_trailers() = 0;
};

// It gives the peer's body, and takes ours.
class Exchange : public BodySource {
 public:
  // Queues a piece of our body. Follow with `drain`, which is what bounds the queue.
  virtual void write_body(std::string_view piece) = 0;
  virtual void end_body(const Fields& trailers) = 0;
  // Fails once the peer takes no more.
  virtual Task<Result<>> drain() = 0;
};

// How a reply breaks off.
enum class Cut {
  reset,  // at once
  close,  // after what has been written, and without the mark of a proper end
};

// The sandbox's side.
class ClientExchange : public Exchange {
 public:
  virtual RequestHead& request() = 0;
  // Any number of interim heads, then the final one, then the body and `end_body`.
  virtual void send_head(ResponseHead head) = 0;
  // After `end_body`: finishes once the kernel has the reply's last byte, or the client has gone.
  virtual Task<> reply_sent() = 0;
  virtual void abort(Cut cut) = 0;
  // After `end_body`, where the origin's close ended the body and lacked TLS's closing alert. Over
  // HTTP/1 so will ours, and the client decides what that means.
  virtual void omit_closing_alert() {}
  // Sends a 101 and gives the connection, which only HTTP/1 can. `end_body` closes it.
  virtual Stream* switch_protocols(const ResponseHead& /*head*/) { return nullptr; }

  // Finishes when no reply can reach the client any more.
  virtual Task<> gone() = 0;
  // Finishes when the client has gone or seems to have, which is enough while it is being held.
  virtual Task<> lost_interest() = 0;
};

// The origin's side. Destroying it frees the connection for the next request, or closes that.
class OriginExchange : public Exchange {
 public:
  virtual const Peer& peer() const = 0;
  virtual HttpVersion version() const = 0;
  // Then the body and `end_body`.
  virtual void send_head(const RequestHead& head) = 0;
  // Any number of interim heads, then the final one.
  virtual Task<Verdict<ResponseHead>> read_head() = 0;
  // The connection after a 101, which only HTTP/1 has.
  virtual Stream* switched_stream() { return nullptr; }

  // After the body: whether it ended with a close that lacked TLS's closing alert.
  virtual bool lacked_closing_alert() const { return false; }
  // Whether the origin could turn the request away unread, so that a short body is worth keeping.
  virtual bool could_refuse() const { return true; }

  // After a failure: whether a connection from the pool died before it gave any reply.
  virtual bool went_stale() const = 0;
  // After a failure: whether the origin is known not to have acted on the request.
  virtual bool refused() const { return false; }
  // After a failure: whether it looks like that of an origin that speaks HTTP/2 alone.
  virtual bool hints_at_http2() const { return false; }
  // After a failure in the body.
  virtual Cut cut() const = 0;
};

}  // namespace postern
