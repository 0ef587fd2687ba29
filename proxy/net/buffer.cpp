#include "proxy/net/buffer.hpp"

#include <algorithm>
#include <cstring>

namespace postern {

std::span<char> Buffer::prepare(std::size_t count) {
  if (empty()) begin_ = end_ = 0;
  if (capacity_ - end_ < count) {
    const std::size_t held = size();
    if (capacity_ - held < count) {
      capacity_ = std::max(held + count, 2 * held);
      auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
      std::ranges::copy(view(), larger.get());
      storage_ = std::move(larger);
      charge_ = Charge(&Holdings::bytes, capacity_);
    } else {
      std::memmove(storage_.get(), storage_.get() + begin_, held);
    }
    begin_ = 0;
    end_ = held;
  }
  return {storage_.get() + end_, capacity_ - end_};
}

void Buffer::append(std::string_view bytes) {
  std::ranges::copy(bytes, prepare(bytes.size()).data());
  commit(bytes.size());
}

void Buffer::release_if_empty() {
  if (empty()) *this = Buffer();
}

}  // namespace postern
