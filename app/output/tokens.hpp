// What models have spent, as people read it.
#pragma once

#include <string>

#include "proxy/core/tokens.hpp"

namespace postern {

// `12,345`.
std::string with_commas(std::uint64_t number);
// `12,345 tokens`.
std::string describe_token_count(std::uint64_t count);
// `1,000 in, 345 out, 11,000 cached`. A count of the cache's is left out if it is 0.
std::string describe_token_kinds(const Tokens& tokens);

}  // namespace postern
