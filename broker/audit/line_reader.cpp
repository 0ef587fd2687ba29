#include "broker/audit/line_reader.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// Reads start small, for a look-up of one line, and grow while the reading goes on.
constexpr std::size_t first_line_read = 2048;
constexpr std::size_t largest_line_read = std::size_t{128} << 10U;

}  // namespace

// Postern compresses in small frames, so reaching an offset takes at most one frame's work.
class LineReader::Decompressor {
 public:
  Decompressor(void* mapping, std::size_t size) : mapping_(mapping), input_{mapping, size, 0} {}
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor() { ::munmap(mapping_, input_.size); }

  Result<std::size_t> read(std::uint64_t offset, std::span<char> into) {
    if (offset != position_) go_to_frame_of(offset);
    while (position_ < offset) {
      discarded_.resize(largest_line_read);
      const auto wanted = std::min<std::uint64_t>(discarded_.size(), offset - position_);
      auto got = inflate({discarded_.data(), wanted});
      if (!got || *got == 0) return got;
    }
    return inflate(into);
  }

 private:
  struct Frame {
    std::uint64_t offset;
    std::size_t input_offset;
  };

  void go_to_frame_of(std::uint64_t offset) {
    while (frames_.back().offset < offset) {
      const Frame last = frames_.back();
      const char* start = static_cast<const char*>(input_.src) + last.input_offset;
      const auto content = ZSTD_getFrameContentSize(start, input_.size - last.input_offset);
      if (content >= ZSTD_CONTENTSIZE_ERROR || content > UINT64_MAX - last.offset) break;
      const auto size = ZSTD_findFrameCompressedSize(start, input_.size - last.input_offset);
      if (ZSTD_isError(size) != 0) break;
      frames_.push_back({last.offset + content, last.input_offset + size});
    }
    const Frame frame = *std::prev(std::ranges::upper_bound(frames_, offset, {}, &Frame::offset));
    if (frame.offset <= position_ && position_ <= offset) return;
    ZSTD_DCtx_reset(context_.get(), ZSTD_reset_session_only);
    position_ = frame.offset;
    input_.pos = frame.input_offset;
    inside_frame_ = false;
  }

  Result<std::size_t> inflate(std::span<char> into) {
    ZSTD_outBuffer output{into.data(), into.size(), 0};
    while (output.pos == 0 && (inside_frame_ || input_.pos < input_.size)) {
      const auto more = ZSTD_decompressStream(context_.get(), &output, &input_);
      if (ZSTD_isError(more) != 0) return fail("{}", ZSTD_getErrorName(more));
      inside_frame_ = more != 0;
      if (inside_frame_ && output.pos == 0 && input_.pos == input_.size) {
        return fail("its compressed data is cut short");
      }
    }
    position_ += output.pos;
    return output.pos;
  }

  void* mapping_;
  ZSTD_inBuffer input_;
  CPtr<ZSTD_DCtx, ZSTD_freeDCtx> context_{ZSTD_createDCtx()};
  std::vector<Frame> frames_{Frame{0, 0}};
  std::uint64_t position_ = 0;
  bool inside_frame_ = false;
  std::string discarded_;
};

LineReader::LineReader(UniqueFd file, std::filesystem::path path)
    : file_(std::move(file)), path_(std::move(path)) {}

LineReader::~LineReader() = default;

Result<std::unique_ptr<LineReader>> LineReader::open(const LogFile& file) {
  constexpr int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
  auto path = file.path;
  bool compressed = file.compressed;
  UniqueFd opened(::open(path.c_str(), flags));
  if (!opened && errno == ENOENT && !compressed) {
    compressed = true;
    path += compressed_log_suffix;
    opened.reset(::open(path.c_str(), flags));
  }
  if (!opened && errno == ENOENT) return nullptr;
  struct stat status{};
  if (!opened || ::fstat(opened.get(), &status) != 0) {
    return fail_errno("cannot read {}", printable(path.native()));
  }
  std::unique_ptr<LineReader> reader(new LineReader(std::move(opened), path));
  if (const auto size = static_cast<std::size_t>(status.st_size); compressed && size > 0) {
    void* mapping = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, reader->file_.get(), 0);
    if (mapping == MAP_FAILED) return fail_errno("cannot read {}", printable(path.native()));
    reader->decompressor_ = std::make_unique<Decompressor>(mapping, size);
  }
  return reader;
}

std::optional<std::string_view> LineReader::next() {
  do {
    const auto held = unfinished();
    if (const auto length = held.find('\n'); length != std::string_view::npos) {
      start_ += length + 1;
      return held.substr(0, length);
    }
    if (held.size() >= longest_line) {
      start_ = end_;
      return held;
    }
  } while (fill());
  return std::nullopt;
}

void LineReader::seek(std::uint64_t offset) {
  if (offset >= buffer_offset_ && offset <= buffer_offset_ + end_) {
    start_ = offset - buffer_offset_;
    return;
  }
  buffer_offset_ = offset;
  start_ = end_ = read_size_ = 0;
}

bool LineReader::fill() {
  if (failure_) return false;
  std::memmove(buffer_.data(), buffer_.data() + start_, end_ - start_);
  buffer_offset_ += start_;
  end_ -= std::exchange(start_, 0);
  read_size_ = std::clamp(2 * read_size_, first_line_read, largest_line_read);
  buffer_.resize(std::max(buffer_.size(), end_ + read_size_));

  const std::span<char> room(buffer_.data() + end_, read_size_);
  Result<std::size_t> got;
  if (decompressor_) {
    got = decompressor_->read(buffer_offset_ + end_, room);
  } else {
    const auto count =
        ::pread(file_.get(), room.data(), room.size(), static_cast<off_t>(buffer_offset_ + end_));
    got = static_cast<std::size_t>(count);
    if (count < 0) got = fail("{}", std::generic_category().message(errno));
  }
  if (!got) {
    failure_ = fail("cannot read {}: {}", printable(path_.native()), got.error().message).error();
    return false;
  }
  end_ += *got;
  return *got > 0;
}

}  // namespace postern
