#include "proxy/io/block_cache.hpp"

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "proxy/core/limits.hpp"

namespace postern {
namespace {

using limits::kib;

// A kept block would hide a use after free from AddressSanitizer.
#ifdef POSTERN_ADDRESS_SANITIZER
constexpr bool keeps_blocks = false;
#else
constexpr bool keeps_blocks = true;
#endif

// Malloc's own sizes: multiples of 16, less its header.
constexpr std::size_t small_block_step = 16;
constexpr std::size_t malloc_header_bytes = 8;
constexpr std::size_t small_block_shelves = 256;
// The last two hold one read, and a full backlog with one more, each with room for TLS's framing.
constexpr auto large_block_sizes =
    std::to_array<std::size_t>({8 * kib, 32 * kib, 160 * kib, 320 * kib});

struct Shelf {
  struct Spare {
    Spare* next;
  };
  Spare* first;
  std::size_t room;  // none without a cache
};

thread_local constinit std::array<Shelf, small_block_shelves + large_block_sizes.size()> shelves{};

constexpr std::size_t block_size_on(std::size_t shelf) {
  return shelf < small_block_shelves ? (shelf * small_block_step) + malloc_header_bytes
                                     : large_block_sizes.at(shelf - small_block_shelves);
}

// Past the last shelf for a size that is not kept.
std::size_t shelf_for(std::size_t size) {
  const auto small = (size + malloc_header_bytes - 1) / small_block_step;
  if (small < small_block_shelves) return small;
  const auto large = std::ranges::find(large_block_sizes, size) - large_block_sizes.begin();
  return small_block_shelves + static_cast<std::size_t>(large);
}

}  // namespace

void* take_block(std::size_t size) {
  const auto at = shelf_for(size);
  if (at == shelves.size()) return ::operator new(size);
  Shelf& shelf = shelves[at];
  if (shelf.first == nullptr) return ::operator new(block_size_on(at));
  ++shelf.room;
  return std::exchange(shelf.first, shelf.first->next);
}

void return_block(void* block, std::size_t size) noexcept {
  const auto at = shelf_for(size);
  if (at == shelves.size() || shelves[at].room == 0) return ::operator delete(block);
  Shelf& shelf = shelves[at];
  --shelf.room;
  shelf.first = new (block) Shelf::Spare{shelf.first};
}

std::size_t buffer_block_size(std::size_t size) {
  if (size <= 2 * kib) return 2 * kib;
  const auto* const fitting = std::ranges::lower_bound(large_block_sizes, size);
  return fitting == large_block_sizes.end() ? size : *fitting;
}

BlockCache::BlockCache() {
  if (!keeps_blocks) return;
  for (std::size_t at = 0; at < shelves.size(); ++at) {
    shelves[at].room = std::clamp<std::size_t>(128 * kib / block_size_on(at), 8, 256);
  }
}

BlockCache::~BlockCache() {
  for (Shelf& shelf : shelves) {
    while (shelf.first != nullptr) ::operator delete(std::exchange(shelf.first, shelf.first->next));
    shelf.room = 0;
  }
}

}  // namespace postern
