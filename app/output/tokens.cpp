#include "app/output/tokens.hpp"

#include <fmt/format.h>

namespace postern {

std::string with_commas(std::uint64_t number) {
  return fmt::format("{}", fmt::group_digits(number));
}

std::string describe_token_count(std::uint64_t count) {
  return with_commas(count) + (count == 1 ? " token" : " tokens");
}

std::string describe_token_kinds(const Tokens& tokens) {
  auto text = fmt::format("{} in, {} out", with_commas(tokens.in), with_commas(tokens.out));
  if (tokens.cached > 0) text += fmt::format(", {} cached", with_commas(tokens.cached));
  if (tokens.cache_write > 0) {
    text += fmt::format(", {} written to the cache", with_commas(tokens.cache_write));
  }
  return text;
}

}  // namespace postern
