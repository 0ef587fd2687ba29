// Names in the order of their bytes from the end, in which those below one name stand together.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace postern {

inline bool precedes_from_end(std::string_view left, std::string_view right) {
  const char* one = left.data() + left.size();
  const char* other = right.data() + right.size();
  for (auto shared = std::min(left.size(), right.size()); shared > 0; --shared) {
    if (*--one != *--other) return *one < *other;
  }
  return left.size() < right.size();
}

inline void put_in_name_order(std::vector<std::string_view>& names) {
  std::sort(names.begin(), names.end(), precedes_from_end);
  names.erase(std::unique(names.begin(), names.end()), names.end());
}

// Those of the `ordered` names that `*.parent` covers.
inline std::span<const std::string_view> names_below(std::span<const std::string_view> ordered,
                                                     std::string_view parent) {
  const std::string ending = std::string(".").append(parent);
  const auto first = std::lower_bound(ordered.begin(), ordered.end(), ending, precedes_from_end);
  return {first, std::partition_point(first, ordered.end(), [&ending](std::string_view name) {
            return name.ends_with(ending);
          })};
}

}  // namespace postern
