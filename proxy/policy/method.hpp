#pragma once

#include <algorithm>

#include "proxy/core/text.hpp"

namespace postern {

// Whether a rule can list this method. `*`, `ANY` and `GET|POST` are legal in HTTP, but whoever
// writes them in a rule means something else.
inline bool is_listable_method(std::string_view method) {
  return !method.empty() && method != "ANY" && method != "ALL" &&
         std::ranges::all_of(method, [](char c) {
           return (c >= 'A' && c <= 'Z') || is_digit(c) || c == '-' || c == '_';
         });
}

// Whether it only reads, so that a body means nothing to it.
inline bool is_reading_method(std::string_view method) {
  return equals_ignoring_case(method, "GET") || equals_ignoring_case(method, "HEAD") ||
         equals_ignoring_case(method, "OPTIONS");
}

}  // namespace postern
