// Finds any of some byte strings in a stream, without looking at most of its bytes.
#pragma once

#include <bitset>
#include <cstdint>

#include "proxy/core/secret.hpp"

namespace postern {

class SecretSearch {
 public:
  struct Match {
    std::size_t begin;
    std::size_t end;
  };

  // How many of a pattern's bytes `open_tail` compares.
  static constexpr std::size_t opening_bytes = 4;

  // None of the patterns is empty.
  explicit SecretSearch(std::vector<Secret> patterns);
  SecretSearch(const SecretSearch&) = delete;
  SecretSearch& operator=(const SecretSearch&) = delete;
  ~SecretSearch();

  // Stretches that together cover exactly the occurrences, overlapping ones too, in no order.
  std::vector<Match> find(std::string_view text) const;

  // The length of the longest suffix that more text could make an occurrence. Only a pattern's
  // opening is compared: a sandbox that can have its guesses echoed sees what is held back, and
  // could otherwise work out a secret byte by byte.
  std::size_t open_tail(std::string_view text) const;

 private:
  using Gram = std::uint32_t;
  struct Sighting {
    Gram gram;
    std::uint32_t pattern;
    std::uint32_t offset;
  };
  static constexpr unsigned filter_bits = 16;

  static Gram gram_at(const char* bytes);
  static std::size_t bucket_of(Gram gram);
  void index_grams();
  std::size_t next_candidate(std::string_view text, std::size_t position) const;

  std::vector<Secret> patterns_;
  std::size_t longest_ = 0;
  // Every occurrence has one of its first `stride_` grams at a multiple of `stride_`, so only those
  // places are looked at. Zero if a pattern is shorter than a gram.
  std::size_t stride_ = 0;
  std::bitset<std::size_t{1} << filter_bits> filter_;
  std::vector<Sighting> sightings_;  // by gram
  std::bitset<256> first_bytes_;
  std::bitset<256> delimiters_;  // line ends, spaces and the like that no pattern holds
};

}  // namespace postern
