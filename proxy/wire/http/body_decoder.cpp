#include "proxy/wire/http/body_decoder.hpp"

#include <malloc.h>
#include <zstd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include <brotli/decode.h>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

class ZlibFormat final : public BodyDecoder::Format {
 public:
  explicit ZlibFormat(Inflater::Format format) : inflater_(format) {}

  Result<Inflater::Step> step(std::string_view& input, std::span<char> room) override {
    return inflater_.step(input, room);
  }
  bool at_end() const override { return inflater_.at_end(); }
  std::size_t memory_bytes() const override { return 48 * limits::kib; }

 private:
  Inflater inflater_;
};

// The format itself limits its window to 16 MiB.
class BrotliFormat final : public BodyDecoder::Format {
 public:
  Result<Inflater::Step> step(std::string_view& input, std::span<char> room) override {
    if (!state_) return fail("brotli cannot start");
    if (at_end() && !input.empty()) return fail("there is more after its end");
    std::size_t unread = input.size();
    std::size_t free = room.size();
    const auto* from = reinterpret_cast<const std::uint8_t*>(input.data());
    auto* to = reinterpret_cast<std::uint8_t*>(room.data());
    const auto status =
        BrotliDecoderDecompressStream(state_.get(), &unread, &from, &free, &to, nullptr);
    if (status == BROTLI_DECODER_RESULT_ERROR) return fail("it is not valid brotli");
    input.remove_prefix(input.size() - unread);
    const bool has_more = status == BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT ||
                          BrotliDecoderHasMoreOutput(state_.get()) != 0;
    return Inflater::Step{{room.data(), room.size() - free}, !has_more};
  }
  bool at_end() const override { return state_ && BrotliDecoderIsFinished(state_.get()) != 0; }
  std::size_t memory_bytes() const override { return bytes_; }

 private:
  static void* allocate(void* count, std::size_t size) {
    void* block = std::malloc(size);  // NOLINT(cppcoreguidelines-no-malloc)
    *static_cast<std::size_t*>(count) += ::malloc_usable_size(block);
    return block;
  }
  static void release(void* count, void* block) {
    *static_cast<std::size_t*>(count) -= ::malloc_usable_size(block);
    std::free(block);  // NOLINT(cppcoreguidelines-no-malloc)
  }

  std::size_t bytes_ = 0;
  CPtr<BrotliDecoderState, BrotliDecoderDestroyInstance> state_{
      BrotliDecoderCreateInstance(allocate, release, &bytes_)};
};

// zstd makes nothing of a compressed block until it has all of it. It is never given input beyond
// the end of a block, so that output shows that it holds none.
class ZstdFormat final : public BodyDecoder::Format {
 public:
  ZstdFormat() {
    if (!context_) return;
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax,
                           std::countr_zero(limits::zstd_window_bytes));
  }

  Result<Inflater::Step> step(std::string_view& input, std::span<char> room) override {
    if (!context_) return fail("zstd cannot start");
    if (at_end()) {
      if (input.empty()) return Inflater::Step{{}, true};
      // The library also reads the formats from before 1.0, whose windows it does not limit.
      is_skippable_ = (static_cast<unsigned char>(input.front()) & 0xf0U) == 0x50;
      if (!is_skippable_ && input.front() != 0x28) return fail("it is not valid zstd");
    }
    // What it asks for may include the next block's header.
    constexpr std::size_t header_bytes = 3;
    const auto most =
        wanted_ > header_bytes ? wanted_ - header_bytes : std::max<std::size_t>(wanted_, 1);
    ZSTD_inBuffer from{input.data(), is_flushing_ ? 0 : std::min(most, input.size()), 0};
    ZSTD_outBuffer to{room.data(), room.size(), 0};
    const std::size_t wanted = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_isError(wanted) != 0) return fail("{}", ZSTD_getErrorName(wanted));
    wanted_ = wanted;
    input.remove_prefix(from.pos);
    is_flushing_ = to.pos == to.size && !at_end();
    holds_input_ = to.pos == 0 && (holds_input_ || from.pos > 0) && !at_end() && !is_skippable_;
    return Inflater::Step{{room.data(), to.pos}, !is_flushing_};
  }
  bool at_end() const override { return wanted_ == 0; }
  bool holds_input() const override { return holds_input_; }
  std::size_t memory_bytes() const override { return ZSTD_sizeof_DCtx(context_.get()); }

 private:
  CPtr<ZSTD_DCtx, ZSTD_freeDCtx> context_{ZSTD_createDCtx()};
  std::size_t wanted_ = 0;
  bool is_skippable_ = false;
  bool is_flushing_ = false;
  bool holds_input_ = false;
};

}  // namespace

BodyDecoder::BodyDecoder(Coding coding) {
  if (coding == Coding::brotli) {
    format_ = std::make_unique<BrotliFormat>();
  } else if (coding == Coding::zstd) {
    format_ = std::make_unique<ZstdFormat>();
  } else {
    format_ = std::make_unique<ZlibFormat>(coding == Coding::gzip ? Inflater::Format::gzip
                                                                  : Inflater::Format::deflate);
  }
}

Result<BodyDecoder> BodyDecoder::open(const Fields& fields) {
  BodyDecoder decoder;
  for (const auto name : fields.items("content-encoding")) {
    if (equals_ignoring_case(name, "identity")) continue;
    const auto coding = coding_named(name);
    if (decoder.has_coding() || !coding || coding == Coding::brotli) {
      return fail("only gzip, deflate or zstd, applied once, can be read");
    }
    decoder = BodyDecoder(*coding);
  }
  return decoder;
}

Result<BodyDecoder> BodyDecoder::open_for_reply(const Fields& fields) {
  auto codings = codings_of_reply(fields);
  if (!codings) return pass(codings);
  if (codings->size() > 1) return fail("it is compressed twice");
  return codings->empty() ? BodyDecoder() : BodyDecoder(codings->front());
}

Result<Inflater::Step> BodyDecoder::step(std::string_view& input, std::span<char> room) {
  if (format_) return format_->step(input, room);
  return Inflater::Step{std::exchange(input, {}), true};
}

}  // namespace postern
