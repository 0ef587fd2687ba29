// What a model has read and written. No token is in two of the counts.
#pragma once

#include <algorithm>
#include <cstdint>

#include <boost/describe/class.hpp>

namespace postern {

struct Tokens {
  std::uint64_t in = 0;
  std::uint64_t out = 0;
  std::uint64_t cached = 0;       // read from the provider's cache
  std::uint64_t cache_write = 0;  // written to it

  std::uint64_t total() const { return in + out + cached + cache_write; }
  Tokens& operator+=(const Tokens& more) {
    in += more.in;
    out += more.out;
    cached += more.cached;
    cache_write += more.cache_write;
    return *this;
  }
  bool operator==(const Tokens&) const = default;
};
BOOST_DESCRIBE_STRUCT(Tokens, (), (in, out, cached, cache_write))

inline Tokens larger_of_each(const Tokens& left, const Tokens& right) {
  return {std::max(left.in, right.in), std::max(left.out, right.out),
          std::max(left.cached, right.cached), std::max(left.cache_write, right.cache_write)};
}

}  // namespace postern
