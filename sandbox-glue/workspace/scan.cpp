#include "sandbox-glue/workspace/scan.hpp"

#include <algorithm>
#include <deque>
#include <set>

#include "sandbox-glue/view/directory.hpp"
#include "sandbox-glue/workspace/secrets.hpp"

namespace postern::view {
namespace {

// Large, and full of other people's test keys.
bool holds_dependencies(std::string_view name) {
  return name == "node_modules" || name == ".venv" || name == "venv" || name == "vendor" ||
         name == "target" || name == ".tox" || name == ".cache";
}

bool is_shaped_like_repository(const std::vector<Listed>& entries) {
  const auto has = [&entries](std::string_view name) {
    return std::ranges::any_of(entries, [name](const Listed& entry) { return entry.name == name; });
  };
  return has("HEAD") && (has("commondir") || (has("objects") && has("refs")));
}

}  // namespace

Scan scan(const std::vector<Path>& roots, const Mounts& mounts, ScanLimit limit) {
  // Opening a directory costs about as much as reading this many entries.
  constexpr std::size_t directory_cost = 10;
  constexpr std::size_t most_files_read = 64;
  constexpr std::size_t most_entries_in_one = 100'000;
  const auto deadline = std::chrono::steady_clock::now() + limit.time;

  std::set<std::string> masked;
  for (const auto& [place, mount] : mounts.table()) {
    if (mount.kind == MountKind::masked || mount.kind == MountKind::file) masked.insert(place);
  }

  Scan found;
  std::deque<std::string> own(roots.begin(), roots.end());
  std::deque<std::string> dependencies;
  std::size_t spent = 0;
  std::size_t files_read = 0;
  while (!own.empty() || !dependencies.empty()) {
    if (spent >= limit.entries && std::chrono::steady_clock::now() >= deadline) {
      found.complete = false;
      break;
    }
    const bool is_own = !own.empty();
    auto& queue = is_own ? own : dependencies;
    const auto directory = std::move(queue.front());
    queue.pop_front();
    const auto most = limit.time.count() > 0 ? most_entries_in_one : limit.entries;
    const auto entries = list(directory, most);
    spent += directory_cost + entries.size();
    if (entries.size() == most) found.complete = false;
    if (is_shaped_like_repository(entries)) found.bare_repositories.emplace_back(directory);

    for (const auto& [name, type] : entries) {
      if (name == ".git") found.checkouts.emplace_back(directory);
      const bool is_suspect = is_own && type == EntryType::file && may_be_secret(name);
      if (type != EntryType::directory && type != EntryType::socket && !is_suspect) continue;
      auto path = fmt::format("{}/{}", directory, name);
      if (name == ".git" || masked.contains(path)) continue;
      if (type == EntryType::directory) {
        (is_own && !holds_dependencies(name) ? own : dependencies).push_back(std::move(path));
      } else if (type == EntryType::socket) {
        found.sockets.emplace_back(path);
      } else if (files_read++ < most_files_read && is_likely_secret(path)) {
        found.likely_secrets.emplace_back(path);
      }
    }
  }
  return found;
}

}  // namespace postern::view
