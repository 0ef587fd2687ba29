#include "sandbox-glue/view/directory.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>
#include <ctime>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/files.hpp"

namespace postern::view {
namespace {

EntryType type_from_mode(mode_t mode) {
  if (S_ISREG(mode)) return EntryType::file;
  if (S_ISDIR(mode)) return EntryType::directory;
  if (S_ISLNK(mode)) return EntryType::link;
  return S_ISSOCK(mode) ? EntryType::socket : EntryType::other;
}

EntryType type_at(int directory, const char* name) {
  struct stat status{};
  if (::fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) != 0) return EntryType::missing;
  return type_from_mode(status.st_mode);
}

ChangeTime to_change_time(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + ChangeTime(time.tv_nsec);
}

void close_listing(DIR* listing) {
  ::closedir(listing);
}

}  // namespace

ChangeTime change_time_now() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return to_change_time(now);
}

std::vector<Listed> list(const Path& directory, std::size_t limit) {
  std::vector<Listed> entries;
  const CPtr<DIR, close_listing> listing(::opendir(directory.c_str()));
  while (listing && entries.size() < limit) {
    const dirent* entry = ::readdir(listing.get());
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name == "." || name == "..") continue;
    entries.push_back({std::string(name), entry->d_type == DT_UNKNOWN
                                              ? type_at(::dirfd(listing.get()), entry->d_name)
                                              : type_from_mode(DTTOIF(mode_t{entry->d_type}))});
  }
  return entries;
}

Task<> next_change(int changes, std::optional<Watch>& readiness) {
  std::array<char, 16384> events{};
  if (!readiness) {
    co_await forever();
  } else if (::read(changes, events.data(), events.size()) <= 0) {
    co_await readiness->readable();
  }
}

std::optional<Birth> birth_at(const Path& place) {
  struct statx status{};
  if (::statx(AT_FDCWD, place.c_str(), AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &status) !=
      0) {
    return std::nullopt;
  }
  return Birth{status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec};
}

std::optional<Directory> Directory::open(const Path& path) {
  UniqueFd fd(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!fd) return std::nullopt;
  return Directory(std::move(fd));
}

std::optional<Directory> Directory::child(const std::string& name) const {
  UniqueFd fd(::openat(fd_.get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!fd) return std::nullopt;
  return Directory(std::move(fd));
}

Directory::Identity Directory::identity() const {
  struct stat status{};
  ::fstat(fd_.get(), &status);
  return {status.st_dev, status.st_ino};
}

Path Directory::handle() const {
  return fmt::format("/proc/self/fd/{}", fd_.get());
}

Path Directory::location() const {
  std::error_code ignored;
  return std::filesystem::read_symlink(handle(), ignored);
}

EntryType Directory::type_of(const std::string& name) const {
  return type_at(fd_.get(), name.c_str());
}

ChangeTime Directory::change_time_of(const std::string& name) const {
  struct stat status{};
  ::fstatat(fd_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW);
  return to_change_time(status.st_ctim);
}

Entry Directory::read(const std::string& name) const {
  struct stat status{};
  if (::fstatat(fd_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return {};
  Entry entry{.type = type_from_mode(status.st_mode),
              .mode = status.st_mode & 0777U,
              .changed = to_change_time(status.st_ctim)};
  if (entry.type == EntryType::link) {
    std::error_code ignored;
    entry.content = std::filesystem::read_symlink(handle() / name, ignored).native();
  } else if (entry.type == EntryType::file) {
    const UniqueFd file(::openat(fd_.get(), name.c_str(),
                                 O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    auto content = read_all(file.get(), std::size_t{1} << 20U);
    if (content) {
      entry.content = std::move(*content);
    } else {
      // What can't be read is told apart by when it changed.
      entry.type = EntryType::other;
      entry.content = std::to_string(entry.changed.count());
    }
  }
  return entry;
}

void Directory::unlock() const {
  struct stat status{};
  if (::fstat(fd_.get(), &status) == 0 && (status.st_mode & S_IRWXU) != S_IRWXU) {
    ::chmod(handle().c_str(), (status.st_mode & 07777U) | S_IRWXU);
  }
}

void Directory::unlock_for(int access) const {
  if (::access((handle() / ".").c_str(), access) != 0) unlock();
}

std::optional<std::string> Directory::set_aside(const std::string& name) const {
  unlock();
  auto aside = fmt::format("{}{}", name, set_aside_suffix);
  if (type_of(aside) != EntryType::missing) {
    aside = fmt::format("{}.{}{}", name, random_id(8), set_aside_suffix);
  }
  if (::renameat(fd_.get(), name.c_str(), fd_.get(), aside.c_str()) != 0) return std::nullopt;
  return aside;
}

bool Directory::put(const std::string& name, const Entry& entry) const {
  unlock();
  if (entry.type == EntryType::directory) return ::mkdirat(fd_.get(), name.c_str(), 0700) == 0;
  const auto draft = fmt::format("{}{}", random_id(12), set_aside_suffix);
  bool made = false;
  if (entry.type == EntryType::link) {
    made = ::symlinkat(entry.content.c_str(), fd_.get(), draft.c_str()) == 0;
  } else if (entry.type == EntryType::file) {
    const UniqueFd file(
        ::openat(fd_.get(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, entry.mode));
    made = file && write_all(file.get(), entry.content);
  }
  if (made && ::renameat(fd_.get(), draft.c_str(), fd_.get(), name.c_str()) == 0) return true;
  ::unlinkat(fd_.get(), draft.c_str(), 0);
  return false;
}

std::optional<Entry> Directory::exchange(const std::string& name, const Entry& file) const {
  const auto draft = fmt::format("{}{}", random_id(12), set_aside_suffix);
  if (!put(draft, file)) return std::nullopt;
  std::optional<Entry> displaced;
  if (::renameat2(fd_.get(), draft.c_str(), fd_.get(), name.c_str(), RENAME_EXCHANGE) == 0) {
    displaced = read(draft);
    // Whatever else it was stays set aside.
    if (displaced->type != EntryType::file) return displaced;
  } else if (::renameat(fd_.get(), draft.c_str(), fd_.get(), name.c_str()) == 0) {
    return Entry();
  }
  ::unlinkat(fd_.get(), draft.c_str(), 0);
  return displaced;
}

}  // namespace postern::view
