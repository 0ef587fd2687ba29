#include "proxy/core/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "proxy/core/crypto.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {

Result<std::string> read_all(int fd, std::size_t limit) {
  std::string content;
  std::size_t size = 0;
  while (size <= limit) {
    if (size == content.size()) content.resize(std::max<std::size_t>(2 * size, 8192));
    const auto got = ::read(fd, content.data() + size, content.size() - size);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return fail("{}", std::generic_category().message(errno));
    if (got == 0) {
      content.resize(size);
      return content;
    }
    size += static_cast<std::size_t>(got);
  }
  return fail("it is larger than {} bytes", limit);
}

Result<> write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto written = ::write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return fail("{}", std::generic_category().message(errno));
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  return {};
}

Result<std::string> read_file(const std::filesystem::path& path, std::size_t limit) {
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (!file) return fail_errno("cannot read {}", path.native());
  auto content = read_all(file.get(), limit);
  if (!content) return fail("cannot read {}: {}", path.native(), content.error().message);
  return content;
}

bool is_missing(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::symlink_status(path, ignored).type() ==
         std::filesystem::file_type::not_found;
}

ino_t inode_at(const std::filesystem::path& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

Result<> sync_path(const std::filesystem::path& path) {
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file || ::fsync(file.get()) != 0) return fail_errno("cannot sync {}", path.native());
  return {};
}

namespace {

// Writes a draft, and has `publish` give it its name.
Result<> publish_file(const std::filesystem::path& path, std::string_view content, mode_t mode,
                      bool (*publish)(const char* draft, const char* name)) {
  const std::string draft = fmt::format("{}.{}.tmp", path.native(), random_id(8));
  const UniqueFd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file) return fail_errno("cannot write {}", path.native());
  if (!write_all(file.get(), content) || ::fsync(file.get()) != 0 ||
      !publish(draft.c_str(), path.c_str())) {
    auto failure = fail_errno("cannot write {}", path.native());
    ::unlink(draft.c_str());
    return failure;
  }
  return sync_path(path.has_parent_path() ? path.parent_path() : ".");
}

}  // namespace

Result<> replace_file(const std::filesystem::path& path, std::string_view content, mode_t mode) {
  return publish_file(path, content, mode, [](const char* draft, const char* name) {
    return ::rename(draft, name) == 0;
  });
}

Result<> create_file_once(const std::filesystem::path& path, std::string_view content) {
  return publish_file(path, content, 0600, [](const char* draft, const char* name) {
    return (::link(draft, name) == 0 || errno == EEXIST) && ::unlink(draft) == 0;
  });
}

Result<> make_private_directory(const std::filesystem::path& path) {
  std::filesystem::path made;
  std::error_code ignored;
  for (const auto& part : path) {
    made /= part;
    if (std::filesystem::is_directory(made, ignored) || ::mkdir(made.c_str(), 0700) == 0) continue;
    const auto failure = fail_errno("cannot make the directory {}", made.native());
    // Another process may have made it meanwhile.
    if (!std::filesystem::is_directory(made, ignored)) return failure;
  }
  return {};
}

}  // namespace postern
