// What lies at one path, of any size. No link is followed, anywhere in a path.
#pragma once

#include "proxy/core/result.hpp"
#include "sandbox-glue/view/directory.hpp"

namespace postern::view {

struct Content {
  EntryType type = EntryType::missing;  // `other` also for what can't be read
  mode_t mode = 0;
  std::string bytes;  // a link's target, or a file that is not `large`
  UniqueFd large;
  off_t size = 0;
  ChangeTime modified{};
  ChangeTime changed{};
  ino_t inode = 0;

  bool is_text() const { return type == EntryType::file && !large && !bytes.contains('\0'); }
  bool is_executable() const { return type == EntryType::file && (mode & 0100U) != 0; }
  // In kind and bytes, whatever the modes.
  bool same_as(const Content& other) const;
  // Differs after any write to a file or a link.
  std::string stamp() const;
};

inline Content file_with(std::string bytes, mode_t mode = 0644) {
  return {.type = EntryType::file, .mode = mode, .bytes = std::move(bytes)};
}

// Without a file's bytes.
Content look_at(const Path& place);
Content read_content(const Path& place);
// For a sandbox's own file, which it may have made unreadable.
Content read_kept_content(const Path& place);

std::optional<Directory> open_directory(const Path& place);
// Makes it and its parents if need be.
Result<Directory> make_directory(const Path& place);
// What lies above `place` and is no directory.
std::optional<Path> obstacle_above(const Path& place);

// A file or a link appears whole, by a rename. `missing` removes anything but a full directory.
Result<> put_content(const Path& place, const Content& content);
// The same, but a file that replaces a file keeps its inode, and with it any mount on it or of it.
Result<> rewrite_content(const Path& place, const Content& content);
// Replaces or removes a file as git does, under NAME.lock. Gives false, and writes nothing, unless
// it still has the stamp of `found`. The file gets the time of `content`, if that has one.
Result<bool> swap_content(const Path& place, const Content& found, const Content& content);

}  // namespace postern::view
