#pragma once

#include "proxy/core/names/address.hpp"

namespace postern {

// The IPv4 range from which a sandbox's resolver makes addresses up. By default 198.18.0.0/15.
class SyntheticRange {
 public:
  SyntheticRange() = default;
  // It must have room for a full table of names, and be one that a sandbox routes to its exit.
  static Result<SyntheticRange> parse(std::string_view text);

  std::uint32_t first() const { return first_; }  // in host order
  std::uint32_t size() const { return 1U << (32 - prefix_); }
  std::string to_string() const;
  bool operator==(const SyntheticRange&) const = default;

 private:
  std::uint32_t first_ = 198U << 24U | 18U << 16U;
  unsigned prefix_ = 15;
};

}  // namespace postern
