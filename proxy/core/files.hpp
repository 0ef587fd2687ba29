// Whole-file reads and writes.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "proxy/core/result.hpp"

namespace postern {

inline constexpr std::size_t default_file_limit = std::size_t{64} << 20U;

// These two expect a blocking descriptor.
Result<std::string> read_all(int fd, std::size_t limit = default_file_limit);
Result<> write_all(int fd, std::string_view bytes);

Result<std::string> read_file(const std::filesystem::path& path,
                              std::size_t limit = default_file_limit);
// Whatever is there counts, even a broken link or what can't be looked at.
bool is_missing(const std::filesystem::path& path);
// Of the link itself, if it is one. 0 stands for none.
ino_t inode_at(const std::filesystem::path& path);
// Has a file, or the names in a directory, outlast the kernel.
Result<> sync_path(const std::filesystem::path& path);
// After a crash the file holds the old content or the new, never a mix. A symbolic link at `path`
// is replaced, not followed.
Result<> replace_file(const std::filesystem::path& path, std::string_view content,
                      mode_t mode = 0600);
// The same, unless there is a file already. Of two processes that race, the first one's stays.
Result<> create_file_once(const std::filesystem::path& path, std::string_view content);
// Makes the directory and its missing parents, with mode 0700.
Result<> make_private_directory(const std::filesystem::path& path);

}  // namespace postern
