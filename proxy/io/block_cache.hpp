// Memory for coroutine frames and buffers. A request takes and returns some fifty such blocks, most
// of them too large or too many for malloc's own thread cache.
#pragma once

#include <cstddef>

namespace postern {

void* take_block(std::size_t size);
void return_block(void* block, std::size_t size) noexcept;
// At least `size`, and one of the few large sizes that are kept.
std::size_t buffer_block_size(std::size_t size);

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
