#include "proxy/io/buffer.hpp"

#include <algorithm>
#include <cstring>

namespace postern {

std::span<char> Buffer::prepare(std::size_t count) {
  if (empty()) begin_ = end_ = 0;
  if (capacity() - end_ < count) {
    const std::size_t held = size();
    if (capacity() - held < count) {
      const auto wanted = buffer_block_size(std::max(held + count, 2 * held));
      Storage larger(static_cast<char*>(take_block(wanted)), {wanted});
      view().copy(larger.get(), held);
      storage_ = std::move(larger);
      charge_ = MemoryCharge(wanted);
    } else {
      std::memmove(storage_.get(), storage_.get() + begin_, held);
    }
    begin_ = 0;
    end_ = held;
  }
  return {storage_.get() + end_, capacity() - end_};
}

void Buffer::append(std::string_view bytes) {
  // Not `std::ranges::copy`, which libstdc++ 12 does a byte at a time.
  bytes.copy(prepare(bytes.size()).data(), bytes.size());
  commit(bytes.size());
}

void Buffer::release_if_empty() {
  if (storage_ && empty()) *this = Buffer();
}

}  // namespace postern
