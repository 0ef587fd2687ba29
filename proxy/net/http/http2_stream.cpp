#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/net/http/http2_connection.hpp"

namespace postern {
namespace {

// A smaller piece waits for the end of the turn, and may then share its frame with the body's end.
constexpr std::size_t full_frame_bytes = 16 * limits::kib;

}  // namespace

Http2Stream::~Http2Stream() {
  if (id_ == 0) return;
  // A server that has said all asks the client to stop sending, and that is no error.
  const bool replied = connection_.role_ == Http2Connection::Role::server && sent_end_;
  reset(replied ? NGHTTP2_NO_ERROR : NGHTTP2_CANCEL);
  connection_.detach(*this);
}

nghttp2_session* Http2Stream::session() {
  return connection_.session_.get();
}

nghttp2_data_provider Http2Stream::provider() {
  const auto read = [](nghttp2_session*, std::int32_t id, std::uint8_t*, std::size_t room,
                       std::uint32_t* flags, nghttp2_data_source*, void* self) -> ssize_t {
    Http2Stream* stream = static_cast<Http2Connection*>(self)->find(id);
    if (stream == nullptr || stream->closed_) return NGHTTP2_ERR_DEFERRED;  // a reset is queued
    return stream->offer(room, *flags);
  };
  return {.source = {}, .read_callback = read};
}

void Http2Stream::send_request(const FieldList& head, bool has_body) {
  if (connection_.stream_limit() == 0) return close(std::nullopt);
  const auto body = provider();
  const auto id = nghttp2_submit_request(session(), nullptr, head.data(), head.size(),
                                         has_body ? &body : nullptr, nullptr);
  if (id < 0) return close(std::nullopt);
  ending_ = !has_body;
  connection_.attach(*this, id);
  if (!connection_.unanswered_since_) connection_.unanswered_since_ = Clock::now();
  connection_.flusher_.schedule();
}

void Http2Stream::send_interim(const FieldList& head) {
  if (closed_) return;
  nghttp2_submit_headers(session(), 0, id_, nullptr, head.data(), head.size(), nullptr);
  connection_.flusher_.schedule();
}

void Http2Stream::send_reply(const FieldList& head, bool has_body) {
  if (closed_) return;
  const auto body = provider();
  ending_ = !has_body;
  if (nghttp2_submit_response(session(), id_, head.data(), head.size(),
                              has_body ? &body : nullptr) != 0) {
    reset(NGHTTP2_INTERNAL_ERROR);
  }
  connection_.flusher_.schedule();
}

Task<Verdict<std::string_view>> Http2Stream::receive_piece() {
  if (const auto read = std::exchange(unacknowledged_, 0); read > 0 && !closed_ && !received_end_) {
    nghttp2_session_consume_stream(session(), id_, read);
    read_since_widening_ += read;
    connection_.flusher_.schedule();
  }
  while (reading_.empty() && arrived_.empty()) {
    if (received_end_) co_return std::string_view();
    if (auto cause = failure()) co_return std::unexpected(std::move(*cause));
    reading_.release_if_empty();
    arrived_.release_if_empty();
    widen_window();
    co_await arrival_;
  }
  if (reading_.empty()) std::swap(reading_, arrived_);
  const auto piece = reading_.view().substr(0, limits::read_bytes);
  reading_.consume(piece.size());
  unacknowledged_ = piece.size();
  co_return piece;
}

// The reader is waiting although half a window has passed, so the window may be what holds it up.
void Http2Stream::widen_window() {
  const std::size_t window = limits::http2_window_bytes + extra_window_;
  if (read_since_widening_ < window / 2) return;
  read_since_widening_ = 0;
  const auto more =
      std::min({window, limits::http2_widest_window_bytes - window, connection_.spare_window_});
  if (more == 0) return;
  connection_.spare_window_ -= more;
  extra_window_ += more;
  nghttp2_session_set_local_window_size(session(), 0, id_,
                                        static_cast<std::int32_t>(window + more));
  connection_.flusher_.schedule();
}

void Http2Stream::send_piece(std::string_view piece) {
  if (piece.empty() || closed_ || ending_) return;
  resume();
  if (piece.size() >= full_frame_bytes && unsent_.empty()) {
    lent_ = piece;
    connection_.flush();
    piece = std::exchange(lent_, {});
  }
  if (!piece.empty() && !closed_) unsent_.append(piece);
}

void Http2Stream::send_end(const Fields& trailers) {
  if (closed_ || std::exchange(ending_, true)) return;
  unsent_trailers_ = trailers;
  resume();
}

Task<Result<>> Http2Stream::await_room() {
  // Once the body has ended this waits for all of it, since destroying the stream drops the rest.
  while (!closed_ && (unsent_.size() > limits::http2_backlog_bytes || (ending_ && !sent_end_))) {
    co_await room_;
  }
  if (closed_) co_return fail("the stream is closed");
  co_return {};
}

Task<> Http2Stream::await_end_sent() {
  while (!closed_ && !sent_end_) co_await closure_;
  if (sent_end_) co_await unless(connection_.stream_.flush(), connection_.await_end());
}

void Http2Stream::resume() {
  if (std::exchange(deferred_, false)) nghttp2_session_resume_data(session(), id_);
  connection_.flusher_.schedule();
}

// The size of the next DATA frame, which `hand_over` then writes.
ssize_t Http2Stream::offer(std::size_t room, std::uint32_t& flags) {
  const std::size_t waiting = unsent().size();
  if (waiting == 0 && !ending_) {
    if (breaking_) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    deferred_ = true;
    return NGHTTP2_ERR_DEFERRED;
  }
  if (connection_.congested()) return NGHTTP2_ERR_PAUSE;
  flags |= NGHTTP2_DATA_FLAG_NO_COPY;
  if (ending_ && waiting <= room) {
    flags |= NGHTTP2_DATA_FLAG_EOF;
    if (!unsent_trailers_.empty()) {
      flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
      const FieldList trailers(unsent_trailers_);
      if (nghttp2_submit_trailer(session(), id_, trailers.data(), trailers.size()) != 0) {
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
      }
    }
  }
  return static_cast<ssize_t>(std::min(waiting, room));
}

void Http2Stream::hand_over(std::size_t count) {
  if (count == 0) return;
  connection_.stream_.send(unsent().substr(0, count));
  if (!lent_.empty()) return lent_.remove_prefix(count);
  unsent_.consume(count);
  unsent_.release_if_empty();
  if (unsent_.size() <= limits::http2_backlog_bytes) room_.notify();
}

void Http2Stream::reset(std::uint32_t code) {
  if (closed_) return;
  nghttp2_submit_rst_stream(session(), 0, id_, code);
  connection_.flusher_.schedule();
  close(code);
}

void Http2Stream::break_off() {
  if (closed_) return;
  breaking_ = true;
  resume();
}

void Http2Stream::reject(Refusal cause) {
  rejection_ = std::make_unique<Refusal>(std::move(cause));
  // A client can still be told why.
  if (connection_.role_ == Http2Connection::Role::client) reset(NGHTTP2_PROTOCOL_ERROR);
}

void Http2Stream::close(std::optional<std::uint32_t> code) {
  closed_ = true;
  close_code_ = code;
  arrival_.notify();
  room_.notify();
  closure_.notify();
}

std::optional<Refusal> Http2Stream::failure() const {
  if (!rejection_ && !closed_) return std::nullopt;
  const bool of_origin = connection_.role_ == Http2Connection::Role::client;
  const Refusal* cause = rejection_ || close_code_ ? rejection_.get() : connection_.failure_.get();
  if (cause != nullptr && !of_origin) return *cause;
  std::string detail = "the connection closed";
  if (cause != nullptr) {
    detail = cause->detail;
  } else if (close_code_) {
    detail = fmt::format("the stream was reset ({})", nghttp2_http2_strerror(*close_code_));
  }
  if (!of_origin) return Refusal{Reason::bad_request, std::move(detail)};
  return Refusal{Reason::origin_failed, "the origin's reply can't be read: " + detail};
}

}  // namespace postern
