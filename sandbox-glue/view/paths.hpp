// Absolute paths: containment, symbolic links and globs.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace postern::view {

using Path = std::filesystem::path;

// Without `.`, `..` or a trailing slash. It does not look at the disk.
Path tidy(const Path& path);
// Whether `inner` is `outer` or lies below it. Both must be tidy.
bool contains(const Path& outer, const Path& inner);
// `~` and `~/…` lie in `home`, and a relative path in `base`.
Path anchored(std::string_view text, const Path& base, const Path& home);
// For messages: relative if it lies below `base`, and safe for a terminal.
std::string shown(const Path& path, const Path& base = {});

// These follow links, and give false for what can't be examined.
bool present(const Path& path);
bool is_folder(const Path& path);
bool is_file(const Path& path);
// Empty unless it is a regular file of at most 1 MiB.
std::string small_file(const Path& path);

struct Link {
  Path place;  // no link leads up to it
  Path target;
};

struct Resolved {
  Path path;  // has no links
  std::vector<Link> links;
  bool exists = true;
};

// Follows `path` as the kernel does, and records each link on the way.
Resolved resolve(const Path& path);

// `*`, `?` and `[…]` stay within a segment, and a segment `**` stands for any number of them.
bool glob_matches(std::string_view pattern, std::string_view text);

}  // namespace postern::view
