#include "proxy/net/http/http2_connection.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/ensure.hpp"
#include "proxy/core/limits.hpp"

namespace postern {
namespace {

constexpr std::size_t frame_header_bytes = 9;
// About what nghttp2 and this side hold for each.
constexpr std::size_t http2_connection_bytes = 40 * limits::kib;
constexpr std::size_t http2_stream_bytes = 2 * limits::kib;
constexpr std::size_t queued_frame_bytes = 256;
constexpr std::size_t connection_window_bytes =
    limits::http2_streams * limits::http2_window_bytes + limits::http2_spare_window_bytes;

std::string_view octets_as_text(const std::uint8_t* octets, std::size_t size) {
  return {reinterpret_cast<const char*>(octets), size};
}

bool ends_stream(const nghttp2_frame& frame) {
  return (frame.hd.type == NGHTTP2_DATA || frame.hd.type == NGHTTP2_HEADERS) &&
         (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

std::unique_ptr<Refusal> broken_rules(std::string_view cause) {
  return std::make_unique<Refusal>(
      refuse(Reason::bad_request, "the rules of HTTP/2 were broken ({})", cause).error());
}

CPtr<nghttp2_option, nghttp2_option_del> session_options() {
  nghttp2_option* options = nullptr;
  ensure(nghttp2_option_new(&options) == 0, "there is memory for HTTP/2");
  nghttp2_option_set_no_auto_window_update(options, 1);
  nghttp2_option_set_no_closed_streams(options, 1);
  nghttp2_option_set_max_send_header_block_length(options, 4 * limits::head_bytes);
  // Real clients and servers pad field values with blanks, which are trimmed.
  nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
  return CPtr<nghttp2_option, nghttp2_option_del>(options);
}

}  // namespace

// They only change state and wake tasks, so no stream is destroyed inside a call to nghttp2.
struct Http2Connection::Callbacks {
  static Http2Connection& of(void* self) { return *static_cast<Http2Connection*>(self); }

  static ssize_t send(nghttp2_session*, const std::uint8_t* bytes, std::size_t size, int,
                      void* self) {
    of(self).stream_.send(octets_as_text(bytes, size));
    return static_cast<ssize_t>(size);
  }

  static int send_data(nghttp2_session*, nghttp2_frame* frame, const std::uint8_t* header,
                       std::size_t size, nghttp2_data_source*, void* self) {
    Http2Stream* stream = of(self).find(frame->hd.stream_id);
    if (stream == nullptr) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    of(self).stream_.send(octets_as_text(header, frame_header_bytes));
    stream->hand_over(size);
    return 0;
  }

  static int frame_sent(nghttp2_session*, const nghttp2_frame* frame, void* self) {
    Http2Connection& connection = of(self);
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR) {
      connection.failure_ = broken_rules(nghttp2_http2_strerror(frame->goaway.error_code));
    }
    if (frame->hd.type == NGHTTP2_SETTINGS) connection.sent_settings_ = true;
    if (frame->hd.type != NGHTTP2_HEADERS && !ends_stream(*frame)) return 0;
    if (Http2Stream* stream = connection.find(frame->hd.stream_id)) {
      stream->sent_head_ = true;
      stream->sent_end_ = ends_stream(*frame);
      if (stream->sent_end_) {
        stream->room_.notify();
        stream->closure_.notify();
      }
    }
    return 0;
  }

  static int frame_begins(nghttp2_session*, const nghttp2_frame_hd* header, void* self) {
    Http2Connection& connection = of(self);
    if (header->type == NGHTTP2_HEADERS) {
      connection.block_ = {};
      connection.continuations_ = 0;
    } else if (header->type == NGHTTP2_CONTINUATION &&
               ++connection.continuations_ >= limits::http2_head_frames) {
      return connection.exceeded("sent a head in too many frames");
    }
    return 0;
  }

  static int field(nghttp2_session*, const nghttp2_frame*, const std::uint8_t* name,
                   std::size_t name_size, const std::uint8_t* value, std::size_t value_size,
                   std::uint8_t, void* self) {
    FieldBlock& block = of(self).block_;
    block.add(octets_as_text(name, name_size), octets_as_text(value, value_size));
    if (block.decoded_bytes() <= limits::http2_decoded_head_bytes) return 0;
    return of(self).exceeded("sent a head that decodes to far more than the limit");
  }

  static int data(nghttp2_session* session, std::uint8_t, std::int32_t id,
                  const std::uint8_t* bytes, std::size_t size, void* self) {
    nghttp2_session_consume_connection(session, size);
    Http2Stream* stream = of(self).find(id);
    if (stream == nullptr || stream->closed_) return 0;
    stream->arrived_.append(octets_as_text(bytes, size));
    stream->arrival_.notify();
    return 0;
  }

  static int frame_received(nghttp2_session*, const nghttp2_frame* frame, void* self) {
    Http2Connection& connection = of(self);
    if (frame->hd.type == NGHTTP2_HEADERS) return connection.on_block(*frame);
    if (frame->hd.type == NGHTTP2_SETTINGS && !std::exchange(connection.greeted_, true)) {
      connection.changed_.notify();
    }
    if (!ends_stream(*frame)) return 0;
    Http2Stream* stream = connection.find(frame->hd.stream_id);
    if (stream != nullptr && !stream->closed_) {
      stream->received_end_ = true;
      stream->arrival_.notify();
    }
    return 0;
  }

  static int frame_invalid(nghttp2_session*, const nghttp2_frame* frame, int error, void* self) {
    Http2Connection& connection = of(self);
    if (frame->hd.type == NGHTTP2_HEADERS &&
        (error == NGHTTP2_ERR_HTTP_HEADER || error == NGHTTP2_ERR_HTTP_MESSAGING)) {
      // nghttp2 resets the stream. It goes on so that the cause is logged.
      connection.block_.mark_malformed();
      if (const int status = connection.on_block(*frame); status != 0) return status;
    }
    return connection.count_reset();
  }

  static int stream_closed(nghttp2_session*, std::int32_t id, std::uint32_t code, void* self) {
    Http2Stream* stream = of(self).find(id);
    if (stream == nullptr || stream->closed_) return 0;
    stream->close(code);
    return stream->sent_end_ || stream->breaking_ ? 0 : of(self).count_reset();
  }

  static CPtr<nghttp2_session_callbacks, nghttp2_session_callbacks_del> table() {
    nghttp2_session_callbacks* made = nullptr;
    ensure(nghttp2_session_callbacks_new(&made) == 0, "there is memory for HTTP/2");
    nghttp2_session_callbacks_set_send_callback(made, send);
    nghttp2_session_callbacks_set_send_data_callback(made, send_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(made, frame_sent);
    nghttp2_session_callbacks_set_on_begin_frame_callback(made, frame_begins);
    nghttp2_session_callbacks_set_on_header_callback(made, field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(made, data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(made, frame_received);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(made, frame_invalid);
    nghttp2_session_callbacks_set_on_stream_close_callback(made, stream_closed);
    return CPtr<nghttp2_session_callbacks, nghttp2_session_callbacks_del>(made);
  }
};

Http2Connection::Http2Connection(Stream& stream, Role role)
    : stream_(stream), spare_window_(limits::http2_spare_window_bytes), role_(role) {
  const bool is_server = role == Role::server;
  const auto make = is_server ? nghttp2_session_server_new2 : nghttp2_session_client_new2;
  nghttp2_session* session = nullptr;
  ensure(make(&session, Callbacks::table().get(), this, session_options().get()) == 0,
         "there is memory for HTTP/2");
  session_.reset(session);
  const auto settings = std::to_array<nghttp2_settings_entry>({
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, limits::http2_streams},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, limits::http2_window_bytes},
      {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, limits::head_bytes},
      {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},  // only a client's to say
  });
  nghttp2_submit_settings(session, 0, settings.data(), settings.size() - (is_server ? 1 : 0));
  nghttp2_session_set_local_window_size(session, 0, 0, connection_window_bytes);
  flusher_.schedule();
}

Task<Verdict<>> Http2Connection::run(Clock::duration idle_time) {
  co_await race(read_frames(), race(await_end(), await_idleness(idle_time)));
  end(NGHTTP2_NO_ERROR);
  if (failure_) co_return std::unexpected(*failure_);
  co_return {};
}

Task<> Http2Connection::read_frames() {
  while (digest()) {
    const auto received = co_await stream_.receive();
    if (received != Received::data) end(std::nullopt);
  }
}

Task<> Http2Connection::await_end() {
  while (!ended_) co_await changed_;
}

Task<> Http2Connection::await_idleness(Clock::duration idle_time) const {
  while (!streams_.empty() || Clock::now() < idle_since_ + idle_time) {
    const auto since = streams_.empty() ? idle_since_ : Clock::now();
    co_await sleep_until(since + idle_time);
  }
}

Task<bool> Http2Connection::greeting() {
  while (!greeted_ && !ended_) co_await changed_;
  co_return greeted_;
}

// Whether the connection goes on.
bool Http2Connection::digest() {
  if (ended_) return false;
  const auto input = stream_.input().view();
  if (input.empty()) return true;
  unanswered_since_.reset();
  const auto used = nghttp2_session_mem_recv(
      session_.get(), reinterpret_cast<const std::uint8_t*>(input.data()), input.size());
  stream_.input().consume(input.size());
  update_charge();
  if (used == NGHTTP2_ERR_FLOODED ||
      (used >= 0 &&
       nghttp2_session_get_outbound_queue_size(session_.get()) > limits::http2_unsent_frames)) {
    exceeded("sends frames and does not read the answers");
  } else if (used >= 0) {
    flusher_.schedule();
    return true;
  } else if (!failure_) {
    failure_ = broken_rules(nghttp2_strerror(static_cast<int>(used)));
  }
  end(NGHTTP2_PROTOCOL_ERROR);
  return false;
}

int Http2Connection::on_block(const nghttp2_frame& frame) {
  const std::int32_t id = frame.hd.stream_id;
  Http2Stream* stream = find(id);
  if (stream == nullptr && frame.headers.cat == NGHTTP2_HCAT_REQUEST) {
    stream = accept_stream();
    if (stream == nullptr) {
      nghttp2_submit_rst_stream(session_.get(), 0, id, NGHTTP2_REFUSED_STREAM);
      return count_reset();
    }
    attach(*stream, id);
  }
  if (stream == nullptr || stream->closed_) return 0;
  if (!stream->on_head(block_, ends_stream(frame))) {
    auto trailers = block_.take_trailers();
    if (trailers) stream->received_trailers_ = std::move(*trailers);
    if (!trailers) stream->reject(std::move(trailers.error()));
  }
  stream->received_end_ = ends_stream(frame) && !stream->rejection_;
  stream->arrival_.notify();
  return 0;
}

// A stream that dies early costs the client nothing, and no longer counts among its open ones.
int Http2Connection::count_reset() {
  if (role_ == Role::client) return 0;
  const auto now = Clock::now();
  resets_paid_off_ = std::max(resets_paid_off_, now) + limits::http2_reset_interval;
  if (resets_paid_off_ - now <= limits::http2_reset_burst * limits::http2_reset_interval) return 0;
  return exceeded("reset too many streams");
}

int Http2Connection::exceeded(std::string_view limit) {
  failure_ = std::make_unique<Refusal>(refuse(Reason::limit_exceeded, "the HTTP/2 {} {}",
                                              role_ == Role::server ? "client" : "origin", limit)
                                           .error());
  return NGHTTP2_ERR_CALLBACK_FAILURE;
}

bool Http2Connection::congested() {
  return stream_.socket().backlog() > limits::backlog_bytes;
}

void Http2Connection::update_charge() {
  const auto queued = nghttp2_session_get_outbound_queue_size(session_.get());
  charge_.resize(http2_connection_bytes + (streams_.size() * http2_stream_bytes) +
                 (queued * queued_frame_bytes) +
                 std::min(block_.decoded_bytes(), limits::head_bytes));
}

void Http2Connection::flush() {
  if (ended_) return;
  nghttp2_session* session = session_.get();
  if (!congested() && nghttp2_session_send(session) != 0) return end(NGHTTP2_INTERNAL_ERROR);
  warn_if_due();
  update_charge();
  if (nghttp2_session_want_read(session) == 0 && nghttp2_session_want_write(session) == 0) {
    end(std::nullopt);
  } else if (congested()) {
    if (!drain_waiter_ || drain_waiter_->done()) {
      drain_waiter_.emplace(flush_when_drained()).start();
    }
  } else if (retiring_ && streams_.empty()) {
    end(NGHTTP2_NO_ERROR);
  }
}

Task<> Http2Connection::flush_when_drained() {
  const auto drained = co_await stream_.drain();
  if (!drained) end(std::nullopt);
  flusher_.schedule();
}

// The GOAWAY is written here because a session that has failed may not be used again.
void Http2Connection::end(std::optional<std::uint32_t> goaway_code) {
  if (std::exchange(ended_, true)) return;
  if (goaway_code) {
    const bool flooded = failure_ && failure_->reason == Reason::limit_exceeded;
    stream_.send(goaway_frame(nghttp2_session_get_last_proc_stream_id(session_.get()),
                              flooded ? std::uint32_t{NGHTTP2_ENHANCE_YOUR_CALM} : *goaway_code));
  }
  for (Http2Stream* stream : streams_) {
    if (!stream->closed_) stream->close(std::nullopt);
  }
  changed_.notify();
}

void Http2Connection::retire() {
  retiring_ = true;
  flusher_.schedule();
}

void Http2Connection::warn_of_goaway(Warning when) {
  warning_ = std::max(warning_, when);
  warn_if_due();
}

// Written here, since nghttp2 would send it ahead of the end of a reply that it has queued.
void Http2Connection::warn_if_due() {
  if (ended_ || warning_ == Warning::unwanted || warning_ == Warning::given) return;
  if (warning_ == Warning::with_last_reply && streams_.empty()) return;
  if (warning_ != Warning::now && !std::ranges::all_of(streams_, &Http2Stream::closed_)) return;
  // A server's SETTINGS come first.
  if (!sent_settings_) return;
  stream_.send(goaway_frame(INT32_MAX, NGHTTP2_NO_ERROR));
  warning_ = Warning::given;
  changed_.notify();
}

Task<> Http2Connection::warned_of_goaway() {
  while (warning_ != Warning::given) co_await changed_;
}

void Http2Connection::send_final_goaway() {
  if (ended_) return;
  nghttp2_submit_goaway(session_.get(), 0, nghttp2_session_get_last_proc_stream_id(session_.get()),
                        NGHTTP2_NO_ERROR, nullptr, 0);
  flusher_.schedule();
}

std::size_t Http2Connection::stream_limit() const {
  if (ended_ || retiring_ || !greeted_ ||
      nghttp2_session_check_request_allowed(session_.get()) == 0) {
    return 0;
  }
  return std::min<std::size_t>(
      limits::http2_streams,
      nghttp2_session_get_remote_settings(session_.get(), NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS));
}

Clock::duration Http2Connection::silence() const {
  return unanswered_since_ ? Clock::now() - *unanswered_since_ : Clock::duration::zero();
}

Http2Stream* Http2Connection::find(std::int32_t id) const {
  const auto found = std::ranges::lower_bound(streams_, id, {}, &Http2Stream::id_);
  return found != streams_.end() && (*found)->id_ == id ? *found : nullptr;
}

void Http2Connection::attach(Http2Stream& stream, std::int32_t id) {
  stream.id_ = id;
  streams_.insert(std::ranges::lower_bound(streams_, id, {}, &Http2Stream::id_), &stream);
}

void Http2Connection::detach(Http2Stream& stream) {
  streams_.erase(std::ranges::lower_bound(streams_, stream.id_, {}, &Http2Stream::id_));
  spare_window_ += stream.extra_window_;
  if (!streams_.empty()) return;
  idle_since_ = Clock::now();
  if (retiring_ || warning_ == Warning::when_idle) flusher_.schedule();
}

}  // namespace postern
