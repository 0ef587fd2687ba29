#include "sandbox-glue/changes/content.hpp"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <thread>

#include "proxy/core/files.hpp"
#include "sandbox-glue/view/stage.hpp"

namespace postern::view {
namespace {

constexpr off_t largest_in_memory = off_t{8} << 20U;
// One name, so that the next try removes what a crash left.
constexpr const char* content_draft = ".postern-draft";

std::string content_handle(const UniqueFd& fd) {
  return fmt::format("/proc/self/fd/{}", fd.get());
}

ChangeTime since_epoch(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + ChangeTime(time.tv_nsec);
}

// Gives the entry itself too, which the path may not lead to for long.
Content look_at_entry(const Path& place, UniqueFd& entry) {
  const auto parent = open_directory(place.parent_path());
  if (parent) {
    entry.reset(
        ::openat(parent->descriptor(), place.filename().c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  }
  struct stat status{};
  if (!entry || ::fstat(entry.get(), &status) != 0) {
    const bool absent = errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    return {.type = absent ? EntryType::missing : EntryType::other};
  }
  Content content{.type = EntryType::other,
                  .mode = status.st_mode & 0777U,
                  .size = status.st_size,
                  .modified = since_epoch(status.st_mtim),
                  .changed = since_epoch(status.st_ctim),
                  .inode = status.st_ino};
  if (S_ISREG(status.st_mode)) content.type = EntryType::file;
  if (S_ISDIR(status.st_mode)) content.type = EntryType::directory;
  if (S_ISLNK(status.st_mode)) {
    std::array<char, 4096> target{};
    const auto length = ::readlinkat(entry.get(), "", target.data(), target.size());
    if (length > 0) content.type = EntryType::link;
    content.bytes.assign(target.data(), static_cast<std::size_t>(std::max<ssize_t>(length, 0)));
  }
  return content;
}

Content with_bytes(Content content, const UniqueFd& entry) {
  if (content.type != EntryType::file) return content;
  UniqueFd file(::open(content_handle(entry).c_str(), O_RDONLY | O_CLOEXEC));
  if (file && content.size > largest_in_memory) {
    content.large = std::move(file);
  } else if (auto bytes = read_all(file.get(), largest_in_memory + 1)) {
    content.bytes = std::move(*bytes);
  } else {
    content.type = EntryType::other;
  }
  return content;
}

bool same_large_bytes(const Content& one, const Content& other) {
  std::array<std::array<char, 65536>, 2> blocks;
  for (off_t at = 0; at < one.size;) {
    const auto got = ::pread(one.large.get(), blocks[0].data(), blocks[0].size(), at);
    if (got <= 0 || ::pread(other.large.get(), blocks[1].data(), blocks[1].size(), at) != got ||
        !std::equal(blocks[0].begin(), blocks[0].begin() + got, blocks[1].begin())) {
      return false;
    }
    at += got;
  }
  return one.size == other.size;
}

off_t length_of(const Content& content) {
  return content.large ? content.size : static_cast<off_t>(content.bytes.size());
}

bool write_content_bytes(const UniqueFd& file, const Content& content) {
  if (!content.large) return write_all(file.get(), content.bytes).has_value();
  for (off_t at = 0; at < content.size;) {
    const auto left = static_cast<std::size_t>(content.size - at);
    if (::sendfile(file.get(), content.large.get(), &at, left) <= 0) return false;
  }
  return true;
}

bool write_content_draft(int directory, const Content& content) {
  ::unlinkat(directory, content_draft, 0);
  if (content.type == EntryType::link) {
    return ::symlinkat(content.bytes.c_str(), directory, content_draft) == 0;
  }
  const UniqueFd file(
      ::openat(directory, content_draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  return file && write_content_bytes(file, content) && ::fchmod(file.get(), content.mode) == 0;
}

}  // namespace

bool Content::same_as(const Content& other) const {
  if (type != other.type || type == EntryType::other || !large != !other.large) return false;
  return large ? same_large_bytes(*this, other) : bytes == other.bytes;
}

std::string Content::stamp() const {
  if (type == EntryType::missing) return "missing";
  if (type == EntryType::directory) return fmt::format("directory {:o}", mode);
  return fmt::format("{} {} {:o} {}", inode, size, mode, modified.count());
}

Content look_at(const Path& place) {
  UniqueFd entry;
  return look_at_entry(place, entry);
}

Content read_content(const Path& place) {
  UniqueFd entry;
  auto content = look_at_entry(place, entry);
  return with_bytes(std::move(content), entry);
}

Content read_kept_content(const Path& place) {
  UniqueFd entry;
  auto content = look_at_entry(place, entry);
  if (content.type == EntryType::file && (content.mode & S_IRUSR) == 0) {
    content.mode |= S_IRUSR;
    ::chmod(content_handle(entry).c_str(), content.mode);
  }
  return with_bytes(std::move(content), entry);
}

std::optional<Directory> open_directory(const Path& place) {
  const auto opened = open_place(place);
  return opened ? Directory::open(content_handle(*opened)) : std::nullopt;
}

Result<Directory> make_directory(const Path& place) {
  auto directory = open_directory(place);
  if (!directory && place.has_relative_path()) {
    auto parent = make_directory(place.parent_path());
    if (!parent) return parent;
    if (::mkdirat(parent->descriptor(), place.filename().c_str(), 0777) == 0 || errno == EEXIST) {
      directory = parent->child(place.filename());
    }
  }
  if (!directory) return fail_errno("cannot make the directory {}", shown(place));
  return std::move(*directory);
}

std::optional<Path> obstacle_above(const Path& place) {
  for (Path above = place.parent_path(); above.has_relative_path(); above = above.parent_path()) {
    const auto type = look_at(above).type;
    if (type == EntryType::directory) break;
    if (type != EntryType::missing) return above;
  }
  return std::nullopt;
}

Result<> put_content(const Path& place, const Content& content) {
  const auto failed = [&place] { return fail_errno("cannot write {}", shown(place)); };
  const auto now = look_at(place).type;
  if (content.type == EntryType::missing && now == EntryType::missing) return {};
  auto parent = make_directory(content.type == EntryType::directory ? place : place.parent_path());
  if (!parent) return pass(parent);
  if (content.type == EntryType::directory) {
    if (::chmod(parent->handle().c_str(), content.mode | S_IRWXU) != 0) return failed();
    return {};
  }
  const int directory = parent->descriptor();
  const std::string name = place.filename();
  if (now == EntryType::directory || content.type == EntryType::missing) {
    const int how = now == EntryType::directory ? AT_REMOVEDIR : 0;
    if (::unlinkat(directory, name.c_str(), how) != 0) return failed();
  }
  if (content.type == EntryType::missing) return {};
  if (write_content_draft(directory, content) &&
      ::renameat(directory, content_draft, directory, name.c_str()) == 0) {
    return {};
  }
  auto error = failed();
  ::unlinkat(directory, content_draft, 0);
  return error;
}

Result<> rewrite_content(const Path& place, const Content& content) {
  UniqueFd entry;
  const auto now = look_at_entry(place, entry);
  if (now.type != EntryType::file || content.type != EntryType::file) {
    return put_content(place, content);
  }
  const auto handle = content_handle(entry);
  if ((now.mode & S_IWUSR) == 0) ::chmod(handle.c_str(), now.mode | S_IWUSR);
  const UniqueFd file(::open(handle.c_str(), O_WRONLY | O_CLOEXEC));
  const off_t length = length_of(content);
  // A full disk must show before the first byte is overwritten.
  if (!file ||
      (length > 0 && ::fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, length) != 0 &&
       errno != EOPNOTSUPP) ||
      !write_content_bytes(file, content) || ::ftruncate(file.get(), length) != 0 ||
      ::fsync(file.get()) != 0 ||
      ((now.mode != content.mode || (now.mode & S_IWUSR) == 0) &&
       ::fchmod(file.get(), content.mode) != 0)) {
    return fail_errno("cannot write {}", shown(place));
  }
  return {};
}

Result<bool> swap_content(const Path& place, const Content& found, const Content& content) {
  auto parent = make_directory(place.parent_path());
  if (!parent) return pass(parent);
  const int directory = parent->descriptor();
  const std::string name = place.filename();
  const auto lock = name + ".lock";
  // An editor's `git status` takes the index's lock for a moment.
  bool locked = false;
  for (int tries = 0; !locked && tries < 100; ++tries) {
    locked = ::mknodat(directory, lock.c_str(), S_IFREG | 0600, 0) == 0;
    if (!locked && errno != EEXIST) break;
    if (!locked) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  if (!locked) return fail_errno("cannot make {}.lock", shown(place));

  Result<bool> swapped = look_at(place).stamp() == found.stamp();
  if (*swapped) {
    if (auto done = put_content(place, content); !done) swapped = pass(done);
  }
  if (swapped.value_or(false) && content.modified != ChangeTime()) {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(content.modified);
    const timespec time{seconds.count(), (content.modified - seconds).count()};
    ::utimensat(directory, name.c_str(), std::array{time, time}.data(), AT_SYMLINK_NOFOLLOW);
  }
  ::unlinkat(directory, lock.c_str(), 0);
  return swapped;
}

}  // namespace postern::view
