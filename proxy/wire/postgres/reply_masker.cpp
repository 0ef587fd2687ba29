#include "proxy/wire/postgres/reply_masker.hpp"

#include <algorithm>

namespace postern::postgres {

std::string_view ReplyMasker::feed(std::string_view piece) {
  for (std::size_t at = 0; at < piece.size();) {
    if (body_left_ > 0) {
      const auto skipped = std::min(body_left_, piece.size() - at);
      body_left_ -= skipped;
      at += skipped;
      continue;
    }
    // The length pushes the type out.
    length_ = length_ << 8U | static_cast<unsigned char>(piece[at++]);
    if (++head_bytes_ < 5) continue;
    head_bytes_ = 0;
    body_left_ = std::max(length_, 4U) - 4;
  }
  return text_.feed(piece);
}

}  // namespace postern::postgres
