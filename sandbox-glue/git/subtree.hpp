// Files below one directory, reached by path. No symbolic link is followed, anywhere in a path.
#pragma once

#include <sys/stat.h>

#include <expected>

#include "proxy/core/unique_fd.hpp"
#include "sandbox-glue/view/directory.hpp"

namespace postern::view {

// A value, or the `errno` for whoever asked.
template <class T = void>
using Answer = std::expected<T, int>;

inline std::unexpected<int> refuse(int code = errno) {
  return std::unexpected(code);
}
// For a system call's result.
inline Answer<> answer_of(long result) {
  if (result < 0) return refuse();
  return {};
}

using FileStatus = struct stat;
Answer<FileStatus> status_of(int fd);

// The directory that holds something, and its name there.
struct Slot {
  UniqueFd directory;
  std::string name;
};

class Subtree {
 public:
  // A path that starts with `prefix` means the rest of it below `below`, which is in `directory`.
  Subtree(int directory, std::string prefix, std::string below = ".")
      : directory_(directory), prefix_(std::move(prefix)), below_(std::move(below)) {}

  Answer<UniqueFd> open(std::string_view path, int flags, mode_t mode = 0) const;
  Answer<FileStatus> status(std::string_view path) const;
  Answer<Slot> slot(std::string_view path) const;
  std::vector<Listed> list(std::string_view path) const;
  // Nothing unless it is a regular file of at most `limit` bytes.
  Answer<std::string> read(std::string_view path, std::size_t limit) const;

  Answer<> make_directory(std::string_view path, mode_t mode) const;
  // With those above it.
  Answer<> make_directories(std::string_view path) const;
  Answer<> remove(std::string_view path, bool is_directory) const;
  Answer<> rename(std::string_view from, std::string_view to, unsigned flags = 0) const;
  // Puts a new file there in one step. It keeps the mode of the one before, and gets the time of
  // `dated`, if there is one.
  Answer<> replace(std::string_view path, std::string_view content, mode_t mode,
                   const FileStatus* dated = nullptr) const;

 private:
  int directory_;
  std::string prefix_;
  std::string below_;
};

std::string_view parent_of(std::string_view path);

// A whole file in memory.
class MappedFile {
 public:
  static Answer<MappedFile> map(int fd);
  MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  ~MappedFile();
  std::string_view bytes() const { return bytes_; }

 private:
  explicit MappedFile(std::string_view bytes) : bytes_(bytes) {}
  std::string_view bytes_;
};

}  // namespace postern::view
