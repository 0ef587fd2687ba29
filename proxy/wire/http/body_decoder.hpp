#pragma once

#include "proxy/wire/http/inflater.hpp"
#include "proxy/wire/http/message.hpp"

struct ZSTD_DCtx_s;

namespace postern {

// Undoes a body's Content-Encoding in steps, in bounded memory.
class BodyDecoder {
 public:
  // Takes gzip, deflate or zstd, applied once, or no coding.
  static Result<BodyDecoder> open(const Fields& fields);

  // As `Inflater`'s. With no coding, the output is the input itself.
  Result<Inflater::Step> step(std::string_view& input, std::span<char> room);
  bool at_end() const { return inflater_ ? inflater_->at_end() : !in_zstd_frame_; }
  bool has_coding() const { return inflater_ || zstd_; }
  std::size_t memory_bytes() const;

 private:
  struct FreeZstd {
    void operator()(ZSTD_DCtx_s* context) const;
  };

  std::unique_ptr<Inflater> inflater_;
  std::unique_ptr<ZSTD_DCtx_s, FreeZstd> zstd_;
  bool in_zstd_frame_ = false;
};

}  // namespace postern
