#pragma once

#include <algorithm>
#include <vector>

namespace postern {

// `std::ranges::contains`, which GCC 12 lacks.
template <class Range, class Item>
constexpr bool is_among(const Range& list, const Item& item) {
  return std::ranges::find(list, item) != std::ranges::end(list);
}

template <class Item>
void add_once(std::vector<Item>& list, Item item) {
  if (!is_among(list, item)) list.push_back(std::move(item));
}

}  // namespace postern
