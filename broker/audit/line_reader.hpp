// The lines of one audit file, plain or compressed, in constant memory.
#pragma once

#include <memory>
#include <optional>

#include "proxy/audit/log_files.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

class LineReader {
 public:
  // A longer line comes in pieces, none of which is a record.
  static constexpr std::size_t longest_line = std::size_t{4} << 20U;

  // It also finds a file that has been compressed since it was listed. Null if the file is gone.
  static Result<std::unique_ptr<LineReader>> open(const LogFile& file);
  ~LineReader();

  // The next whole line without its end, valid until the next call. Nothing at the end of the file,
  // and after a failure. It goes on from there if the file grows.
  std::optional<std::string_view> next();
  const std::optional<Error>& failure() const { return failure_; }
  // After the end: what follows the last line end.
  std::string_view unfinished() const { return {buffer_.data() + start_, end_ - start_}; }

  // Offsets count uncompressed bytes.
  std::uint64_t offset() const { return buffer_offset_ + start_; }
  void seek(std::uint64_t offset);

 private:
  class Decompressor;
  LineReader(UniqueFd file, std::filesystem::path path);
  bool fill();

  UniqueFd file_;
  std::filesystem::path path_;
  std::unique_ptr<Decompressor> decompressor_;
  std::string buffer_;
  std::uint64_t buffer_offset_ = 0;
  std::size_t start_ = 0;
  std::size_t end_ = 0;
  std::size_t read_size_ = 0;
  std::optional<Error> failure_;
};

}  // namespace postern
