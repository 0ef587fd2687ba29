#pragma once

#include "proxy/wire/secrets/masking.hpp"

namespace postern::postgres {

// Masks a server's messages at the same length. It reads only their lengths, in order to hold
// nothing back once a message is whole: the client may have to answer before more comes.
class ReplyMasker {
 public:
  explicit ReplyMasker(std::shared_ptr<const Mask> mask) : text_(std::move(mask)) {}

  // What these two give lasts until the next call, or as long as `piece` if that is shorter.
  std::string_view feed(std::string_view piece);
  // What `feed` has held back, if that may go now.
  std::string_view flush() { return is_between_messages() ? text_.finish() : std::string_view(); }

 private:
  bool is_between_messages() const { return head_bytes_ == 0 && body_left_ == 0; }

  TextMasker text_;
  std::size_t head_bytes_ = 0;
  std::uint32_t length_ = 0;
  std::size_t body_left_ = 0;
};

}  // namespace postern::postgres
