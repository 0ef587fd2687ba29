#include "proxy/wire/http/body_decoder.hpp"

#include <zstd.h>

#include <bit>
#include <utility>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

namespace postern {

void BodyDecoder::FreeZstd::operator()(ZSTD_DCtx* context) const {
  ZSTD_freeDCtx(context);
}

Result<BodyDecoder> BodyDecoder::open(const Fields& fields) {
  BodyDecoder decoder;
  for (const auto coding : fields.items("content-encoding")) {
    if (equals_ignoring_case(coding, "identity")) continue;
    const auto format = Inflater::format_of(coding);
    if (decoder.has_coding() || (!format && !equals_ignoring_case(coding, "zstd"))) {
      return fail("only gzip, deflate or zstd, applied once, can be read");
    }
    if (format) {
      decoder.inflater_ = std::make_unique<Inflater>(*format);
      continue;
    }
    decoder.zstd_.reset(ZSTD_createDCtx());
    if (!decoder.zstd_) return fail("zstd cannot start");
    ZSTD_DCtx_setParameter(decoder.zstd_.get(), ZSTD_d_windowLogMax,
                           std::countr_zero(limits::zstd_window_bytes));
  }
  return decoder;
}

Result<Inflater::Step> BodyDecoder::step(std::string_view& input, std::span<char> room) {
  if (inflater_) return inflater_->step(input, room);
  if (!zstd_ || (input.empty() && !in_zstd_frame_)) {
    return Inflater::Step{std::exchange(input, {}), true};
  }
  ZSTD_inBuffer from{input.data(), input.size(), 0};
  ZSTD_outBuffer to{room.data(), room.size(), 0};
  const std::size_t wanted = ZSTD_decompressStream(zstd_.get(), &to, &from);
  if (ZSTD_isError(wanted) != 0) return fail("{}", ZSTD_getErrorName(wanted));
  input.remove_prefix(from.pos);
  in_zstd_frame_ = wanted != 0;
  return Inflater::Step{{room.data(), to.pos}, to.pos < to.size || !in_zstd_frame_};
}

std::size_t BodyDecoder::memory_bytes() const {
  constexpr std::size_t zlib_bytes = 48 * limits::kib;
  return inflater_ ? zlib_bytes : ZSTD_sizeof_DCtx(zstd_.get());
}

}  // namespace postern
