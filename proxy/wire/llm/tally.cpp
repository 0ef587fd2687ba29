#include "proxy/wire/llm/tally.hpp"

#include <algorithm>

namespace postern {
namespace {

constexpr std::uint64_t text_bytes_per_token = 4;
constexpr std::uint64_t media_bytes_per_token = 100;

std::uint64_t tokens_for(std::uint64_t text_bytes, std::uint64_t media_bytes) {
  return (text_bytes / text_bytes_per_token) + (media_bytes / media_bytes_per_token) + 1;
}

}  // namespace

void TokenTally::add(const ReplyEvent& event) {
  if (event.is_provisional && !is_final_) {
    if (event.usage.total() > 0) provisional_ = event.usage;
  } else {
    reported_ = larger_of_each(reported_, event.usage);
  }
  text_bytes_ += event.text_bytes;
  // Output after the usage is not in it.
  is_final_ = event.has_final_usage || (is_final_ && event.text_bytes == 0);
}

// A request can choose the fields of Gemini's reply, and so leave one count out.
bool TokenTally::is_final() const {
  return is_final_ && reported_.total() > reported_.out && (reported_.out > 0 || text_bytes_ == 0);
}

Tokens TokenTally::estimate(const RequestSize& request) const {
  Tokens tokens = larger_of_each(reported_, provisional_);
  if (tokens.total() == tokens.out) {
    const auto media_bytes = std::min(request.bytes, request.media_bytes);
    tokens.in = tokens_for(request.bytes - media_bytes, media_bytes);
  }
  tokens.out = std::max(tokens.out, tokens_for(text_bytes_, text_bytes_ > 0 ? 0 : reply_bytes_));
  // A stream stops when its client leaves. Other work goes on unseen.
  if (request.is_deferred || (!request.is_streamed && reply_bytes_ == 0)) {
    tokens.out = std::max(tokens.out, request.most_output_tokens);
  }
  return tokens;
}

}  // namespace postern
