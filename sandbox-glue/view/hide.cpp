#include "sandbox-glue/view/hide.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "proxy/core/text.hpp"
#include "sandbox-glue/view/directory.hpp"

namespace postern::view {
namespace {

bool name_matches_glob(const std::string& glob, const std::string& name) {
  return glob == name || ::fnmatch(glob.c_str(), name.c_str(), 0) == 0;
}

void find_by_name(const Path& directory, const std::vector<std::string>& globs,
                  std::set<Path>& found) {
  for (const auto& entry : list(directory)) {
    if (std::ranges::any_of(
            globs, [&](const auto& glob) { return name_matches_glob(glob, entry.name); })) {
      found.insert(directory / entry.name);
    } else if (entry.type == EntryType::directory && entry.name != ".git") {
      find_by_name(directory / entry.name, globs, found);
    }
  }
}

void find_by_path(const Path& base, std::span<const std::string_view> segments,
                  std::set<Path>& found) {
  if (segments.empty()) {
    if (present(base)) found.insert(base);
    return;
  }
  const std::string segment(segments.front());
  const auto rest = segments.subspan(1);
  if (segment.find_first_of("*?[\\") == std::string::npos) {
    find_by_path(base / segment, rest, found);
    return;
  }
  if (segment == "**") find_by_path(base, rest, found);
  if (segment == "**" && rest.empty()) return;
  for (const auto& entry : list(base)) {
    if (segment != "**") {
      if (name_matches_glob(segment, entry.name)) find_by_path(base / entry.name, rest, found);
    } else if (entry.type == EntryType::directory && entry.name != ".git") {
      find_by_path(base / entry.name, segments, found);
    }
  }
}

}  // namespace

Result<std::set<Path>> find_hidden(const std::vector<std::string>& globs,
                                   const std::vector<Path>& roots, const Path& working_directory,
                                   const Path& home) {
  // Each is a mount, and bubblewrap takes 9000 arguments.
  constexpr std::size_t most_hidden = 1000;
  std::set<Path> found;
  std::vector<std::string> names;
  for (std::string_view glob : globs) {
    while (glob.ends_with('/')) glob.remove_suffix(1);
    if (glob.empty()) return fail("--hide needs a name or a path, such as .env or 'keys/*.pem'");
    if (!glob.contains('/')) {
      names.emplace_back(glob);
    } else if (glob.starts_with("~/")) {
      find_by_path(home, split(glob.substr(2), '/'), found);
    } else {
      find_by_path(glob.starts_with('/') ? "/" : working_directory, split(glob, '/'), found);
    }
  }
  if (!names.empty()) {
    for (const auto& root : roots) find_by_name(root, names, found);
  }
  if (found.size() > most_hidden) {
    return fail("--hide matches {} files, and the limit is {}; hide their directories instead",
                found.size(), most_hidden);
  }
  return found;
}

}  // namespace postern::view
