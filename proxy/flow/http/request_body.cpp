#include "proxy/flow/http/request_body.hpp"

#include "proxy/core/limits.hpp"

namespace postern {

Verdict<> RequestBody::charge(std::size_t& account, std::size_t bytes) {
  if (session_bytes_ + bytes > limits::session_held_body_bytes) {
    return refuse(Reason::limit_exceeded, "this session's requests already hold {} MiB of bodies",
                  limits::session_held_body_bytes >> 20U);
  }
  session_bytes_ += bytes;
  account += bytes;
  return {};
}

Verdict<> RequestBody::charge_parsed(std::size_t bytes) {
  auto charged = charge(parsed_bytes_, bytes);
  update_charge();
  return charged;
}

void RequestBody::note_end() {
  ended_ = true;
  trailers_ = client_.take_trailers();
}

Task<Verdict<>> RequestBody::hold_more() {
  if (Fields& fields = client_.request().fields; fields.has_item("Expect", "100-continue")) {
    fields.erase("Expect");
    client_.send_head({.status = 100, .phrase = "Continue"});
  }
  auto piece = co_await client_.read_body();
  auto held = piece ? charge(held_bytes_, piece->size()) : pass(piece);
  broken_ = !held;
  if (!held) co_return held;
  bytes_ += *piece;
  update_charge();
  if (piece->empty()) note_end();
  co_return {};
}

Task<Verdict<bool>> RequestBody::hold_all(std::size_t limit) {
  while (std::max<std::uint64_t>(bytes_.size(), client_.request().framing.length) <= limit) {
    if (has_ended()) co_return true;
    auto more = co_await hold_more();
    if (!more) co_return pass(more);
  }
  co_return false;
}

Task<Verdict<>> RequestBody::hold() {
  auto fits = co_await hold_all(limits::held_body_bytes);
  if (!fits) co_return pass(fits);
  if (*fits) co_return {};
  co_return refuse(Reason::limit_exceeded,
                   "this request's body must be read whole before it is sent, which takes at most "
                   "{} MiB, and {} MiB for a session's requests together",
                   limits::held_body_bytes >> 20U, limits::session_held_body_bytes >> 20U);
}

Task<Verdict<std::string_view>> RequestBody::read_body() {
  auto piece = held().substr(given_, limits::read_bytes);
  const bool is_fresh = piece.empty();
  if (is_fresh) {
    forget_given();
    gave_end_ = has_ended();
    if (gave_end_) co_return piece;
    auto received = co_await client_.read_body();
    if (!received) co_return received;
    piece = *received;
    if (piece.empty()) {
      note_end();
      gave_end_ = true;
      co_return piece;
    }
  }
  can_rewind_ = can_rewind_ && keeps_ && given_ + piece.size() <= limits::replayed_body_bytes;
  if (is_fresh && !can_rewind_) co_return piece;
  if (is_fresh) {
    bytes_ += piece;
    update_charge();
  }
  given_ += piece.size();
  co_return piece;
}

// Once all that is held has been given.
void RequestBody::forget_given() {
  session_bytes_ -= std::exchange(held_bytes_, 0);
  if (!can_rewind_) {
    std::string().swap(bytes_);
    given_ = 0;
  }
  update_charge();
}

void RequestBody::keep_for_replay(bool keep) {
  keeps_ = keep;
  if (keep || given_ == 0) return;
  can_rewind_ = false;
  // Otherwise the last piece may be in use.
  if (gave_end_) forget_given();
}

bool RequestBody::rewind() {
  if (!can_rewind_) return false;
  given_ = 0;
  gave_end_ = false;
  return true;
}

Task<> RequestBody::discard_rest() {
  while (!has_ended()) {
    const auto piece = co_await client_.read_body();
    ended_ = !piece || piece->empty();
  }
}

}  // namespace postern
