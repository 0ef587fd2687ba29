// A directory in which a hostile process may be at work. Nothing here follows a link below it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <utility>

#include "proxy/core/unique_fd.hpp"
#include "proxy/io/loop.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

using ChangeTime = std::chrono::nanoseconds;
// The time that a file changed now would get.
ChangeTime change_time_now();

// Ends the name of whatever was moved out of harm's way.
inline constexpr std::string_view set_aside_suffix = ".postern-blocked";

enum class EntryType { missing, file, directory, link, socket, other };

struct Listed {
  std::string name;
  EntryType type;
};

// The entries of a directory, or the first `limit`. Nothing if it can't be read.
std::vector<Listed> list(const Path& directory, std::size_t limit = SIZE_MAX);

// Finishes when the inotify descriptor has events, which are dropped. Never, without `readiness`.
Task<> next_change(int changes, std::optional<Watch>& readiness);

struct Entry {
  EntryType type = EntryType::missing;  // `other` for a file that is unreadable or too large
  std::string content;                  // of a file, or a link's target
  mode_t mode = 0600;
  ChangeTime changed{};

  bool same_as(const Entry& other) const { return type == other.type && content == other.content; }
};

// A new file often gets the number of the one that was just deleted, but not its birth time.
struct Birth {
  std::uint64_t inode = 0;
  std::int64_t seconds = 0;
  std::uint32_t nanoseconds = 0;
  auto operator<=>(const Birth&) const = default;
};
std::optional<Birth> birth_at(const Path& place);

class Directory {
 public:
  using Identity = std::pair<dev_t, ino_t>;

  // This one does follow links.
  static std::optional<Directory> open(const Path& path);
  std::optional<Directory> child(const std::string& name) const;

  int descriptor() const { return fd_.get(); }
  Identity identity() const;
  // Leads to this directory wherever it is moved.
  Path handle() const;
  Path location() const;

  EntryType type_of(const std::string& name) const;
  std::optional<Birth> birth_of(const std::string& name) const { return birth_at(handle() / name); }
  ChangeTime change_time_of(const std::string& name) const;
  Entry read(const std::string& name) const;

  // Gives the owner back any access that was taken away to thwart a check.
  void unlock() const;
  // The same, but only if this process lacks that `access`, such as X_OK.
  void unlock_for(int access) const;
  // Renames the entry, and gives its new name.
  std::optional<std::string> set_aside(const std::string& name) const;
  // Puts a file, a link or an empty directory in place of whatever is not a directory.
  bool put(const std::string& name, const Entry& entry) const;
  // Puts a file, and gives what had the name at that moment: `missing` if the file system can't
  // tell. Nothing if it fails.
  std::optional<Entry> exchange(const std::string& name, const Entry& file) const;

 private:
  explicit Directory(UniqueFd fd) : fd_(std::move(fd)) {}
  UniqueFd fd_;
};

}  // namespace postern::view
