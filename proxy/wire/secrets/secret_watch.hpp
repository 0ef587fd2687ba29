// Recognises secrets in what a sandbox sends, from fingerprints alone.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <memory>

#include "proxy/core/reason.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

// Of one spelling.
struct SecretPrint {
  std::uint32_t anchor;  // a quick hash of its last bytes
  std::uint32_t length;
  std::string digest;
  std::uint32_t name;  // an index
};

struct SecretPrints {
  static constexpr std::size_t shortest_value = 16;

  std::string salt;
  std::string marks;  // what the spellings have besides letters and digits
  std::vector<std::string> names;
  std::vector<SecretPrint> prints;

  // In each of `watched_spellings_of`. A shorter value is left out.
  void add(std::string name, std::string_view value);
};

using AnchorFactors = std::array<std::uint64_t, 2>;

class SecretWatch {
 public:
  explicit SecretWatch(SecretPrints prints);

  // Refuses with `secret_leak` if a secret ends past the first `searched` bytes.
  Verdict<> check(std::string_view text, std::size_t searched = 0) const;
  Verdict<> check(const Fields& fields) const;
  // The length of the longest suffix that could begin a secret, by its alphabet.
  std::size_t open_tail(std::string_view text) const;

 private:
  static constexpr unsigned filter_bits = 18;

  std::size_t next_candidate(std::string_view text, std::size_t end) const;

  SecretPrints prints_;  // by anchor
  AnchorFactors factors_;
  std::size_t longest_ = 0;
  std::bitset<256> alphabet_;
  std::bitset<std::size_t{1} << filter_bits> filter_;
};

// Watches one text that comes in pieces.
class StreamWatch {
 public:
  explicit StreamWatch(std::shared_ptr<const SecretWatch> watch) : watch_(std::move(watch)) {}

  // What can be no part of a secret, and has not been given yet. It lasts until the next call.
  Verdict<std::string_view> feed(std::string_view piece);
  std::string_view held() const { return std::string_view(text_).substr(text_.size() - held_); }

 private:
  std::shared_ptr<const SecretWatch> watch_;
  std::string text_;
  std::size_t held_ = 0;
};

}  // namespace postern
