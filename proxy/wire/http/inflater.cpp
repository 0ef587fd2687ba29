#include "proxy/wire/http/inflater.hpp"

#include <algorithm>
#include <limits>

#define ZLIB_CONST
#include <zlib.h>

#include "proxy/core/ensure.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr int gzip_wrapper = 16;

uInt clamped(std::size_t size) {
  return static_cast<uInt>(std::min<std::size_t>(size, std::numeric_limits<uInt>::max()));
}

}  // namespace

std::optional<Inflater::Format> Inflater::format_of(std::string_view coding) {
  if (equals_ignoring_case(coding, "gzip") || equals_ignoring_case(coding, "x-gzip")) {
    return Format::gzip;
  }
  if (equals_ignoring_case(coding, "deflate")) return Format::deflate;
  return std::nullopt;
}

Inflater::Inflater(Format format) : format_(format) {}

Inflater::~Inflater() {
  if (stream_) inflateEnd(stream_.get());
}

Result<> Inflater::start(char first_byte) {
  if (stream_) {
    if (format_ != Format::gzip) return fail("there is more after its end");
    ensure(inflateReset(stream_.get()) == Z_OK, "a stream that has ended can start again");
    at_end_ = false;
    return {};
  }
  // As bare deflate, the wrapper's first byte would be a stored block with padding that is not 0.
  const bool wrapped = (static_cast<unsigned char>(first_byte) & 15U) == Z_DEFLATED;
  const int deflate_bits = wrapped ? MAX_WBITS : -MAX_WBITS;
  stream_ = std::make_unique<z_stream>();
  const int bits = format_ == Format::gzip ? MAX_WBITS + gzip_wrapper : deflate_bits;
  if (inflateInit2(stream_.get(), bits) != Z_OK) return fail("zlib cannot start");
  return {};
}

Result<Inflater::Step> Inflater::step(std::string_view& input, std::span<char> room) {
  // gzip allows zeros after a member.
  while (at_end_ && input.starts_with('\0')) input.remove_prefix(1);
  if (!stream_ || at_end_) {
    if (input.empty()) return Step{{}, true};
    if (auto started = start(input.front()); !started) return pass(started);
  }

  z_stream& stream = *stream_;
  const uInt offered = clamped(input.size());
  const uInt capacity = clamped(room.size());
  stream.next_in = reinterpret_cast<const Bytef*>(input.data());
  stream.avail_in = offered;
  stream.next_out = reinterpret_cast<Bytef*>(room.data());
  stream.avail_out = capacity;
  const int status = inflate(&stream, Z_BLOCK);
  if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
    return fail("{}", stream.msg != nullptr ? stream.msg : "it needs a dictionary");
  }
  input.remove_prefix(offered - stream.avail_in);
  at_end_ = status == Z_STREAM_END;

  // A stop at the end of a block may leave the end of the stream unnoticed until the next step.
  constexpr int after_last_block = 64 | 128;
  const bool ending = !at_end_ && (stream.data_type & after_last_block) == after_last_block;
  return Step{{room.data(), capacity - stream.avail_out}, stream.avail_out > 0 && !ending};
}

}  // namespace postern
