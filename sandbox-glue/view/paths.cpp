#include "sandbox-glue/view/paths.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <deque>
#include <span>

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern::view {
namespace {

using GlobSegments = std::span<const std::string_view>;

bool segments_match(GlobSegments pattern, GlobSegments text) {
  if (pattern.empty()) return text.empty();
  if (pattern.front() == "**") {
    return segments_match(pattern.subspan(1), text) ||
           (!text.empty() && segments_match(pattern, text.subspan(1)));
  }
  return !text.empty() &&
         ::fnmatch(std::string(pattern[0]).c_str(), std::string(text[0]).c_str(), 0) == 0 &&
         segments_match(pattern.subspan(1), text.subspan(1));
}

}  // namespace

Path tidy(const Path& path) {
  const auto normal = path.lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

bool contains(const Path& outer, const Path& inner) {
  const auto& above = outer.native();
  const auto& below = inner.native();
  return !above.empty() && below.starts_with(above) &&
         (below.size() == above.size() || above == "/" || below[above.size()] == '/');
}

Path anchored(std::string_view text, const Path& base, const Path& home) {
  if (text == "~") return home;
  return text.starts_with("~/") ? home / text.substr(2) : base / text;
}

std::string shown(const Path& path, const Path& base) {
  const bool below = contains(base, path) && base != path;
  return printable((below ? path.lexically_relative(base) : path).native(), 200);
}

bool present(const Path& path) {
  return ::access(path.c_str(), F_OK) == 0;
}

bool is_folder(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

bool is_file(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

std::string small_file(const Path& path) {
  if (!is_file(path)) return {};
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  if (!file) return {};
  return read_all(file.get(), std::size_t{1} << 20U).value_or(std::string());
}

Resolved resolve(const Path& path) {
  constexpr std::size_t most_links = 40;
  Resolved resolved{.path = "/"};
  std::deque<Path> remaining(path.begin(), path.end());
  while (!remaining.empty()) {
    const Path part = std::move(remaining.front());
    remaining.pop_front();
    if (part.empty() || part == ".") continue;
    if (part == "..") {
      resolved.path = resolved.path.parent_path();
      continue;
    }
    resolved.path /= part;
    struct stat status{};
    if (::lstat(resolved.path.c_str(), &status) != 0 || resolved.links.size() == most_links) {
      resolved.exists = false;
    } else if (S_ISLNK(status.st_mode)) {
      std::error_code ignored;
      const auto target = std::filesystem::read_symlink(resolved.path, ignored);
      resolved.links.push_back({resolved.path, target});
      resolved.path = resolved.path.parent_path();
      remaining.insert(remaining.begin(), target.begin(), target.end());
    }
  }
  return resolved;
}

bool glob_matches(std::string_view pattern, std::string_view text) {
  return segments_match(split(pattern, '/'), split(text, '/'));
}

}  // namespace postern::view
