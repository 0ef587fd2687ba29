// What a glob means, with no thought for speed.
#pragma once

#include <string_view>
#include <vector>

namespace postern {

// Follows every place in the pattern at once.
inline bool plain_glob_matches(std::string_view pattern, std::string_view text) {
  std::vector<char> live(pattern.size() + 1);
  live[0] = 1;
  for (std::size_t read = 0;; ++read) {
    std::vector<char> next(live.size());
    for (std::size_t at = 0; at < pattern.size(); ++at) {
      if (live[at] == 0) continue;
      const auto rest = pattern.substr(at);
      if (rest.starts_with('*')) live[at + 1] = 1;
      if (rest.starts_with("/**/")) live[at + 3] = 1;
      if (read == text.size()) continue;
      if (!rest.starts_with('*')) {
        if (rest.front() == text[read]) next[at + 1] = 1;
      } else if (text[read] != '/' || rest.starts_with("**")) {
        next[at] = 1;
      }
    }
    if (read == text.size()) return live.back() != 0;
    live = std::move(next);
  }
}

}  // namespace postern
