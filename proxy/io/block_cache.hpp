// Memory for coroutine frames and buffers. A request takes and returns some fifty such blocks, most
// of them too large or too many for malloc's own thread cache.
#pragma once

#include <cstddef>

namespace postern {

void* take_block(std::size_t size);
void return_block(void* block, std::size_t size) noexcept;
// At least `size`, and one of the few large sizes that are kept.
std::size_t buffer_block_size(std::size_t size);

template <class T>
struct BlockAllocator {
  using value_type = T;
  BlockAllocator() = default;
  template <class Other>
  explicit BlockAllocator(const BlockAllocator<Other>& /*other*/) {}
  T* allocate(std::size_t count) { return static_cast<T*>(take_block(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) { return_block(block, count * sizeof(T)); }
  bool operator==(const BlockAllocator&) const = default;
};

// While it exists, this thread keeps a few returned blocks of each size. The broker has none, since
// it wipes what it frees.
class BlockCache {
 public:
  BlockCache();
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;
  ~BlockCache();
};

}  // namespace postern
