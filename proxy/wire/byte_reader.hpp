// Big-endian numbers and counted strings, for the binary protocols.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace postern {

// A read past the end gives zeros or nothing and clears `ok`, so a run of reads needs one check.
class ByteReader {
 public:
  explicit ByteReader(std::string_view input) : input_(input) {}

  std::string_view bytes(std::size_t count) {
    ok_ = ok_ && count <= input_.size() - position_;
    if (!ok_) return {};
    position_ += count;
    return input_.substr(position_ - count, count);
  }

  // Of one to four bytes.
  std::uint32_t number(std::size_t width) {
    std::uint32_t value = 0;
    for (const char byte : bytes(width)) value = value << 8U | static_cast<unsigned char>(byte);
    return value;
  }
  std::uint8_t u8() { return static_cast<std::uint8_t>(number(1)); }
  std::uint16_t u16() { return static_cast<std::uint16_t>(number(2)); }
  // Bytes that follow their own count, which is `width` bytes wide.
  std::string_view counted(std::size_t width) { return bytes(number(width)); }

  bool ok() const { return ok_; }
  bool has_more() const { return ok_ && position_ < input_.size(); }
  // Every read succeeded and nothing is left.
  bool read_exactly() const { return ok_ && position_ == input_.size(); }
  std::size_t position() const { return position_; }

 private:
  std::string_view input_;
  std::size_t position_ = 0;
  bool ok_ = true;
};

inline void append_number(std::uint64_t value, std::size_t width, std::string& out) {
  while (width-- > 0) out += static_cast<char>(value >> (8 * width));
}

}  // namespace postern
