// HTTP/2 on a stream, for either side.
//
// Memory is bounded by each stream's window, which opens only as its body is read. The connection's
// window never binds, so a stream that has stalled can't hold up its neighbours.
#pragma once

#include <vector>

#include "proxy/core/c_ptr.hpp"
#include "proxy/io/stream.hpp"
#include "proxy/wire/http/http2.hpp"

namespace postern {

class Http2Connection;

// What the exchanges of both sides share. Destroying it resets a stream that is still open.
class Http2Stream {
 public:
  explicit Http2Stream(Http2Connection& connection) : connection_(connection) {}
  Http2Stream(const Http2Stream&) = delete;
  Http2Stream& operator=(const Http2Stream&) = delete;
  virtual ~Http2Stream();

 protected:
  // Takes any block that comes before the body. Gives false to have it read as trailers.
  virtual bool on_head(FieldBlock& block, bool ends) = 0;

  // The three ways to send a head.
  void send_request(const FieldList& head, bool has_body);
  void send_interim(const FieldList& head);
  void send_reply(const FieldList& head, bool has_body);

  // As the members of `Exchange`.
  Task<Verdict<std::string_view>> receive_piece();
  Fields take_received_trailers() { return std::move(received_trailers_); }
  void send_piece(std::string_view piece);
  void send_end(const Fields& trailers);
  Task<Result<>> await_room();
  Task<> await_end_sent();

  void reset(std::uint32_t code);
  // Resets once what has been written is sent.
  void break_off();
  // Stops reading because of what the peer sent.
  void reject(Refusal cause);
  // Why nothing more will arrive, if the peer has not ended its side.
  std::optional<Refusal> failure() const;

  bool closed() const { return closed_; }
  // Whether it closed before both sides had ended.
  bool broken() const { return closed_ && !(received_end_ && sent_end_); }
  bool sent_head() const { return sent_head_; }
  bool sent_end() const { return sent_end_; }
  bool received_nothing_but_end() const {
    return received_end_ && arrived_.empty() && received_trailers_.empty();
  }
  // Empty if it is open, or closed along with its connection.
  std::optional<std::uint32_t> close_code() const { return close_code_; }

  Signal& arrival() { return arrival_; }
  Signal& closure() { return closure_; }  // also once our end has been sent

 private:
  friend class Http2Connection;
  nghttp2_session* session();
  static nghttp2_data_provider provider();
  std::string_view unsent() const { return lent_.empty() ? unsent_.view() : lent_; }
  ssize_t offer(std::size_t room, std::uint32_t& flags);
  void hand_over(std::size_t count);
  void resume();
  void widen_window();
  void close(std::optional<std::uint32_t> code);

  Http2Connection& connection_;
  Buffer arrived_;
  Buffer reading_;  // what the reader's last piece points into
  Buffer unsent_;
  std::string_view lent_;  // a piece that is being sent without a copy
  Fields received_trailers_;
  Fields unsent_trailers_;
  std::unique_ptr<Refusal> rejection_;
  Signal arrival_;
  Signal room_;
  Signal closure_;
  std::size_t unacknowledged_ = 0;
  std::size_t extra_window_ = 0;
  std::size_t read_since_widening_ = 0;
  std::int32_t id_ = 0;
  std::optional<std::uint32_t> close_code_;
  bool received_end_ = false;
  bool sent_head_ = false;
  bool ending_ = false;
  bool sent_end_ = false;
  bool breaking_ = false;
  bool deferred_ = false;
  bool closed_ = false;
};

// It must outlive its streams.
class Http2Connection {
 public:
  enum class Role { server, client };

  Http2Connection(Stream& stream, Role role);
  Http2Connection(const Http2Connection&) = delete;
  Http2Connection& operator=(const Http2Connection&) = delete;
  virtual ~Http2Connection() = default;

  // Until the connection ends or has had no stream for `idle_time`. Fails if the peer broke the
  // protocol or a limit.
  Task<Verdict<>> run(Clock::duration idle_time);
  // Gives false if the connection ends before the peer's SETTINGS.
  Task<bool> greeting();
  // Takes no more streams, and ends after the last.
  void retire();
  // How many streams we may have open, or 0 if no more can be opened.
  std::size_t stream_limit() const;
  // For how long nothing at all has arrived since a request was sent.
  Clock::duration silence() const;

 protected:
  // A server's stream for a new request, or null to refuse it. It has yet to get `on_head`.
  virtual Http2Stream* accept_stream() { return nullptr; }
  std::size_t stream_count() const { return streams_.size(); }

  // A server's GOAWAY in two steps. The first only asks the client to open no more streams.
  enum class Warning {
    unwanted,
    with_last_reply,  // in the write that closes the last open stream
    when_idle,        // also if none is open
    now,
    given,
  };
  void warn_of_goaway(Warning when);
  Task<> warned_of_goaway();
  // Streams that come later are ignored, and the connection ends after the last of the others.
  void send_final_goaway();

 private:
  friend class Http2Stream;
  struct Callbacks;

  Http2Stream* find(std::int32_t id) const;
  void attach(Http2Stream& stream, std::int32_t id);
  void detach(Http2Stream& stream);

  Task<> read_frames();
  Task<> await_end();
  Task<> await_idleness(Clock::duration idle_time) const;
  Task<> flush_when_drained();
  bool digest();
  bool congested();
  void update_charge();
  void flush();
  void warn_if_due();
  void end(std::optional<std::uint32_t> goaway_code);

  // These give what a callback is to return.
  int on_block(const nghttp2_frame& frame);
  int count_reset();
  int exceeded(std::string_view limit);

  Stream& stream_;
  CPtr<nghttp2_session, nghttp2_session_del> session_;
  std::vector<Http2Stream*> streams_;  // by id
  FieldBlock block_;                   // blocks never overlap
  MemoryCharge charge_;
  EndOfTurn flusher_{[this] { flush(); }};
  std::optional<Task<>> drain_waiter_;
  Signal changed_;
  std::unique_ptr<Refusal> failure_;
  Clock::time_point idle_since_ = Clock::now();
  Clock::time_point resets_paid_off_;
  std::optional<Clock::time_point> unanswered_since_;
  std::size_t spare_window_;
  std::size_t continuations_ = 0;
  Role role_;
  Warning warning_ = Warning::unwanted;
  bool greeted_ = false;
  bool sent_settings_ = false;
  bool retiring_ = false;
  bool ended_ = false;
};

}  // namespace postern
