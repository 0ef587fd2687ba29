#include "proxy/flow/intake/framed_stream.hpp"

#include <sys/socket.h>

#include "proxy/core/limits.hpp"

namespace postern {

FramedStream::FramedStream(std::unique_ptr<Socket> lower) : lower_(std::move(lower)) {
  lower_->set_framing(*this);
}

// Whether that gave any payload. What follows the end is dropped.
bool FramedStream::unframe() {
  const auto before = input().size();
  auto bytes = lower_->input().view();
  lower_->input().consume(bytes.size());
  for (auto piece = frames_.next(bytes); !piece.empty(); piece = frames_.next(bytes)) {
    input().append(piece);
  }
  return input().size() > before;
}

Result<Received> FramedStream::receive_now() {
  while (!unframe()) {
    if (frames_.ended()) return Received::end;
    auto received = lower_->receive_now();
    if (received == Received::end) return fail("the guest's connection was reset");
    if (received != Received::data) return received;
  }
  return Received::data;
}

void FramedStream::send(std::string_view bytes) {
  while (!bytes.empty() && !finished_sending_) {
    const auto piece = bytes.substr(0, guest_protocol::max_frame_bytes);
    const auto header = guest_protocol::frame_header(piece.size());
    lower_->send({header.data(), header.size()});
    lower_->send(piece);
    bytes.remove_prefix(piece.size());
  }
}

void FramedStream::finish_sending() {
  if (std::exchange(finished_sending_, true)) return;
  const auto header = guest_protocol::frame_header(0);
  lower_->send({header.data(), header.size()});
}

void FramedStream::shrink() {
  Stream::shrink();
  lower_->shrink();
}

bool FramedStream::end_has_arrived() const {
  Buffer waiting;
  waiting.append(lower_->input().view());
  const auto room = waiting.prepare(limits::read_bytes);
  const auto got = ::recv(lower_->fd(), room.data(), limits::read_bytes, MSG_PEEK);
  if (got > 0) waiting.commit(static_cast<std::size_t>(got));
  auto ahead = frames_;
  for (auto bytes = waiting.view(); !bytes.empty() && !ahead.ended();) ahead.next(bytes);
  return ahead.ended();
}

}  // namespace postern
