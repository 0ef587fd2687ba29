#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace postern {

// As `+=` for each, with one check for room. No piece may point into `out`.
inline void append_all(std::string& out, std::initializer_list<std::string_view> pieces) {
  const std::size_t start = out.size();
  std::size_t size = start;
  for (const auto piece : pieces) size += piece.size();
  out.resize_and_overwrite(size, [&](char* text, std::size_t /*room*/) {
    text += start;
    for (const auto piece : pieces) text += piece.copy(text, piece.size());
    return size;
  });
}

}  // namespace postern
