#include "proxy/wire/secrets/secret_search.hpp"

#include <algorithm>
#include <cstring>

namespace postern {
namespace {

// A longer stride would save no loads of a cache line.
constexpr std::size_t longest_stride = 64;

std::size_t index_of(char byte) {
  return static_cast<unsigned char>(byte);
}

// Merging keeps the list short when a pattern overlaps itself again and again.
void add_match(std::vector<SecretSearch::Match>& matches, std::size_t begin, std::size_t length) {
  const std::size_t end = begin + length;
  if (matches.empty() || begin > matches.back().end || end < matches.back().begin) {
    matches.push_back({begin, end});
  } else {
    matches.back() = {std::min(begin, matches.back().begin), std::max(end, matches.back().end)};
  }
}

}  // namespace

SecretSearch::SecretSearch(std::vector<Secret> patterns) : patterns_(std::move(patterns)) {
  for (std::size_t byte = 0; byte <= ' '; ++byte) delimiters_.set(byte);
  delimiters_.set('"');
  std::size_t shortest = longest_stride + sizeof(Gram) - 1;
  for (const Secret& pattern : patterns_) {
    const auto bytes = pattern.reveal();
    shortest = std::min(shortest, bytes.size());
    longest_ = std::max(longest_, bytes.size());
    first_bytes_.set(index_of(bytes.front()));
    for (const char byte : bytes) delimiters_.reset(index_of(byte));
  }
  if (shortest >= sizeof(Gram)) stride_ = shortest - sizeof(Gram) + 1;
  index_grams();
}

SecretSearch::~SecretSearch() {
  if (!sightings_.empty()) explicit_bzero(sightings_.data(), sightings_.size() * sizeof(Sighting));
  explicit_bzero(&filter_, sizeof filter_);
}

SecretSearch::Gram SecretSearch::gram_at(const char* bytes) {
  Gram gram = 0;
  std::memcpy(&gram, bytes, sizeof gram);
  return gram;
}

std::size_t SecretSearch::bucket_of(Gram gram) {
  constexpr Gram golden_ratio = 0x9e3779b1;
  return (gram * golden_ratio) >> (32 - filter_bits);
}

void SecretSearch::index_grams() {
  sightings_.reserve(patterns_.size() * stride_);
  for (std::uint32_t pattern = 0; pattern < patterns_.size(); ++pattern) {
    for (std::uint32_t offset = 0; offset < stride_; ++offset) {
      const Gram gram = gram_at(patterns_[pattern].reveal().data() + offset);
      sightings_.push_back({gram, pattern, offset});
      filter_.set(bucket_of(gram));
    }
  }
  std::ranges::sort(sightings_, {}, &Sighting::gram);
}

// The loop that bulk bodies spend their time in.
std::size_t SecretSearch::next_candidate(std::string_view text, std::size_t position) const {
  for (; position + sizeof(Gram) <= text.size(); position += stride_) {
    if (filter_[bucket_of(gram_at(text.data() + position))]) return position;
  }
  return std::string_view::npos;
}

std::vector<SecretSearch::Match> SecretSearch::find(std::string_view text) const {
  std::vector<Match> matches;
  if (stride_ == 0) {
    for (const Secret& pattern : patterns_) {
      const auto bytes = pattern.reveal();
      for (auto at = text.find(bytes); at != text.npos; at = text.find(bytes, at + 1)) {
        add_match(matches, at, bytes.size());
      }
    }
    return matches;
  }
  for (auto at = next_candidate(text, 0); at != text.npos;
       at = next_candidate(text, at + stride_)) {
    const Gram gram = gram_at(text.data() + at);
    for (const auto& seen : std::ranges::equal_range(sightings_, gram, {}, &Sighting::gram)) {
      const auto bytes = patterns_[seen.pattern].reveal();
      if (seen.offset <= at && text.substr(at - seen.offset).starts_with(bytes)) {
        add_match(matches, at - seen.offset, bytes.size());
      }
    }
  }
  return matches;
}

std::size_t SecretSearch::open_tail(std::string_view text) const {
  std::size_t open = 0;
  for (std::size_t length = 1; length < longest_ && length <= text.size(); ++length) {
    const auto tail = text.substr(text.size() - length);
    if (delimiters_[index_of(tail.front())]) break;
    if (!first_bytes_[index_of(tail.front())]) continue;
    const auto could_become = [tail](const Secret& pattern) {
      return tail.size() < pattern.reveal().size() &&
             pattern.reveal().starts_with(tail.substr(0, opening_bytes));
    };
    if (std::ranges::any_of(patterns_, could_become)) open = length;
  }
  return open;
}

}  // namespace postern
