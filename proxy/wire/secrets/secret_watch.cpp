#include "proxy/wire/secrets/secret_watch.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/wire/secrets/secret_spellings.hpp"

namespace postern {
namespace {

// `SecretSearch` skips most bytes, but its table gives the secrets away. One hash of this many
// bytes does not.
constexpr std::size_t anchor_bytes = SecretPrints::shortest_value;
constexpr std::size_t longest_watched_value = 256;

std::uint64_t word_at(const char* bytes) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

AnchorFactors anchor_factors(std::string_view salt) {
  const auto digest = sha256(salt);
  return {word_at(digest.data()) | 1U, word_at(digest.data() + 8) | 1U};
}

std::uint32_t anchor_before(const char* end, AnchorFactors factors) {
  return static_cast<std::uint32_t>(
      (word_at(end - anchor_bytes) * factors[0] + word_at(end - 8) * factors[1]) >> 32U);
}

std::string salted_digest(const std::string& salt, std::string_view text) {
  return to_hex(sha256(salt + sha256(text)).substr(0, 16));
}

}  // namespace

void SecretPrints::add(std::string name, std::string_view value) {
  if (value.size() < shortest_value) return;
  const Secret ending(value.substr(value.size() - std::min(value.size(), longest_watched_value)));
  const auto factors = anchor_factors(salt);
  for (const Secret& spelling : watched_spellings_of(ending)) {
    const auto text = spelling.reveal();
    prints.push_back({anchor_before(text.data() + text.size(), factors),
                      static_cast<std::uint32_t>(text.size()), salted_digest(salt, text),
                      static_cast<std::uint32_t>(names.size())});
    for (const char c : text) {
      if (!is_alnum(c) && !marks.contains(c)) marks += c;
    }
  }
  std::ranges::sort(marks);
  names.push_back(std::move(name));
}

SecretWatch::SecretWatch(SecretPrints prints)
    : prints_(std::move(prints)), factors_(anchor_factors(prints_.salt)) {
  std::ranges::sort(prints_.prints, {}, &SecretPrint::anchor);
  for (const SecretPrint& print : prints_.prints) {
    filter_.set(print.anchor >> (32 - filter_bits));
    longest_ = std::max<std::size_t>(longest_, print.length);
  }
  for (std::size_t byte = 0; byte < alphabet_.size(); ++byte) {
    const auto c = static_cast<char>(byte);
    alphabet_[byte] = is_alnum(c) || prints_.marks.contains(c);
  }
}

// The loop that uploads spend their time in.
std::size_t SecretWatch::next_candidate(std::string_view text, std::size_t end) const {
  const AnchorFactors factors = factors_;
  while (end <= text.size() &&
         !filter_[anchor_before(text.data() + end, factors) >> (32 - filter_bits)]) {
    ++end;
  }
  return end;
}

Verdict<> SecretWatch::check(std::string_view text, std::size_t searched) const {
  for (auto end = next_candidate(text, std::max(anchor_bytes, searched + 1)); end <= text.size();
       end = next_candidate(text, end + 1)) {
    const auto anchor = anchor_before(text.data() + end, factors_);
    for (const auto& print :
         std::ranges::equal_range(prints_.prints, anchor, {}, &SecretPrint::anchor)) {
      if (print.length > end ||
          print.digest !=
              salted_digest(prints_.salt, text.substr(end - print.length, print.length))) {
        continue;
      }
      return refuse(Reason::secret_leak,
                    "it carries the real value of {}, of which the sandbox was given a placeholder",
                    prints_.names.at(print.name));
    }
  }
  return {};
}

Verdict<> SecretWatch::check(const Fields& fields) const {
  for (const Field& field : fields) {
    if (auto clean = check(field.name); !clean) return clean;
    if (auto clean = check(field.value); !clean) return clean;
  }
  return {};
}

std::size_t SecretWatch::open_tail(std::string_view text) const {
  std::size_t length = 0;
  while (length + 1 < longest_ && length < text.size() &&
         alphabet_[static_cast<unsigned char>(text[text.size() - 1 - length])]) {
    ++length;
  }
  return length;
}

Verdict<std::string_view> StreamWatch::feed(std::string_view piece) {
  text_.erase(0, text_.size() - held_);
  text_ += piece;
  if (auto clean = watch_->check(text_, held_); !clean) return pass(clean);
  held_ = watch_->open_tail(text_);
  return std::string_view(text_).substr(0, text_.size() - held_);
}

}  // namespace postern
