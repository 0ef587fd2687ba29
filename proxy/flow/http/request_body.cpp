#include "proxy/flow/http/request_body.hpp"

#include "proxy/core/limits.hpp"

namespace postern {
namespace {

std::unexpected<Refusal> too_large_to_hold() {
  return refuse(Reason::limit_exceeded,
                "this request's body must be read whole before it is sent, which takes at most {} "
                "MiB, and {} MiB for a session's requests together",
                limits::held_body_bytes >> 20U, limits::session_held_body_bytes >> 20U);
}

}  // namespace

Task<Verdict<>> RequestBody::hold() {
  RequestHead& request = client_.request();
  if (request.framing.length > limits::held_body_bytes) co_return too_large_to_hold();
  const bool unread = request.framing.has_body();
  if (unread && request.fields.has_item("Expect", "100-continue")) {
    request.fields.erase("Expect");
    client_.send_head({.status = 100, .phrase = "Continue"});
  }
  while (unread) {
    auto piece = co_await client_.read_body();
    if (!piece) co_return pass(piece);
    if (piece->empty()) break;
    if (bytes_.size() + piece->size() > limits::held_body_bytes ||
        session_bytes_ + piece->size() > limits::session_held_body_bytes) {
      co_return too_large_to_hold();
    }
    bytes_ += *piece;
    session_bytes_ += piece->size();
  }
  is_held_ = true;
  co_return {};
}

Task<Verdict<std::string_view>> RequestBody::read_held() {
  const auto piece = held().substr(given_out_, limits::read_bytes);
  given_out_ += piece.size();
  co_return piece;
}

}  // namespace postern
