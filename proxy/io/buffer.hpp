#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "proxy/io/block_cache.hpp"
#include "proxy/io/holdings.hpp"

namespace postern {

// A queue of bytes that can give its memory back while it is empty.
class Buffer {
 public:
  std::string_view view() const { return {storage_.get() + begin_, size()}; }
  std::size_t size() const { return end_ - begin_; }
  bool empty() const { return begin_ == end_; }

  // Room for at least `count` more bytes. Earlier views may no longer hold.
  std::span<char> prepare(std::size_t count);
  void commit(std::size_t count) { end_ += count; }
  void append(std::string_view bytes);
  // Earlier views still hold.
  void consume(std::size_t count) { begin_ += count; }
  void release_if_empty();

 private:
  struct ReturnBlock {
    void operator()(char* block) const { return_block(block, size); }
    std::size_t size;
  };
  using Storage = std::unique_ptr<char[], ReturnBlock>;
  std::size_t capacity() const { return storage_ ? storage_.get_deleter().size : 0; }

  Storage storage_;
  MemoryCharge charge_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace postern
