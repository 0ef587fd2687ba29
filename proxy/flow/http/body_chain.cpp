#include "proxy/flow/http/body_chain.hpp"

#include "proxy/io/loop.hpp"

namespace postern {

Task<Verdict<bool>> BodyChain::pass_on(BodySource& from, Exchange& to) {
  while (true) {
    auto piece = co_await from.read_body();
    source_failed_ = !piece;
    if (!piece) co_return pass(piece);
    if (piece->empty()) break;
    while (true) {
      const auto part = piece->substr(0, piece_limit());
      if (auto fed = feed(0, part, to); !fed) co_return pass(fed);
      piece->remove_prefix(part.size());
      if (piece->empty()) break;
      co_await next_turn();
    }
    const auto drained = co_await to.drain();
    if (!drained) co_return false;
  }
  if (auto finished = finish(from.take_trailers(), to); !finished) co_return pass(finished);
  co_return true;
}

Verdict<> BodyChain::feed(std::size_t first_filter, std::string_view piece, Exchange& to) {
  for (std::size_t at = first_filter; at < filters_.size() && !piece.empty(); ++at) {
    auto passed = filters_[at]->feed(piece);
    if (!passed) return pass(passed);
    piece = *passed;
  }
  if (!piece.empty()) to.write_body(piece);
  return {};
}

Verdict<> BodyChain::finish(Fields trailers, Exchange& to) {
  for (std::size_t at = 0; at < filters_.size(); ++at) {
    auto rest = filters_[at]->finish(trailers);
    if (!rest) return pass(rest);
    if (auto fed = feed(at + 1, *rest, to); !fed) return fed;
  }
  to.end_body(trailers);
  return {};
}

std::size_t BodyChain::piece_limit() const {
  std::size_t least = SIZE_MAX;
  for (const auto& filter : filters_) least = std::min(least, filter->piece_limit());
  return least;
}

}  // namespace postern
