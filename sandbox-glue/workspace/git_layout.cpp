#include "sandbox-glue/workspace/git_layout.hpp"

#include "proxy/core/files.hpp"
#include "sandbox-glue/git/index.hpp"
#include "sandbox-glue/view/directory.hpp"
#include "sandbox-glue/workspace/git_config.hpp"

namespace postern::view {
namespace {

// Git drops the line's end, keeps any other blank, and stops at a NUL.
std::string git_pointer_in(const Path& file) {
  auto text = small_file(file);
  while (text.ends_with('\n') || text.ends_with('\r')) text.pop_back();
  return text.substr(0, text.find('\0'));
}

std::string local_git_value(const Path& git_directory, std::string_view pattern) {
  std::string value;
  for (const auto& setting : read_git_config(git_directory / "config")) {
    if (setting.pattern() == pattern) value = setting.value.value_or("");
  }
  return value;
}

}  // namespace

Resolved follow_dot_git(const Path& checkout) {
  constexpr std::string_view prefix = "gitdir: ";
  auto entry = resolve(checkout / ".git");
  const auto pointer = git_pointer_in(entry.path);
  if (!pointer.starts_with(prefix)) return entry;
  auto target = resolve(checkout / pointer.substr(prefix.size()));
  // The file redirects as a link does.
  entry.links.push_back({entry.path, pointer.substr(prefix.size())});
  target.links.insert(target.links.begin(), entry.links.begin(), entry.links.end());
  return target;
}

std::optional<Path> git_directory_of(const Path& checkout) {
  auto resolved = follow_dot_git(checkout);
  if (!resolved.exists || !is_folder(resolved.path)) return std::nullopt;
  return std::move(resolved.path);
}

Path common_directory_of(const Path& git_directory) {
  const auto pointer = git_pointer_in(git_directory / "commondir");
  return pointer.empty() ? git_directory : resolve(git_directory / pointer).path;
}

Path checkout_of(const Path& git_directory) {
  const auto pointer = git_pointer_in(git_directory / "gitdir");
  return pointer.empty() ? Path() : resolve((git_directory / pointer).parent_path()).path;
}

bool acknowledges(const Path& git_directory, const Path& checkout) {
  const auto common = common_directory_of(git_directory);
  if (!is_folder(common / "objects") || !is_file(common / "HEAD")) return false;
  if (common != git_directory) {
    return git_directory.parent_path() == common / "worktrees" &&
           checkout_of(git_directory) == checkout;
  }
  const auto worktree = local_git_value(git_directory, "core.worktree");
  return !worktree.empty() && resolve(git_directory / worktree).path == checkout;
}

Path checkout_above(const Path& place) {
  Path checkout = place.parent_path();
  while (checkout.has_relative_path() && !birth_at(checkout / ".git")) {
    checkout = checkout.parent_path();
  }
  return checkout;
}

std::size_t git_hash_size(std::string_view config) {
  std::size_t size = 20;
  for (const auto& setting : parse_git_config(config).value_or(std::vector<GitSetting>())) {
    if (setting.pattern() == "extensions.objectformat") size = setting.value == "sha256" ? 32 : 20;
  }
  return size;
}

std::vector<IndexEntry> read_git_index(const Path& git_directory) {
  if (!is_file(git_directory / "index")) return {};
  const auto index = read_file(git_directory / "index", std::size_t{256} << 20U);
  if (!index) return {};
  const auto config = small_file(common_directory_of(git_directory) / "config");
  return parse_git_index(*index, git_hash_size(config));
}

std::vector<IndexEntry> parse_git_index(std::string_view index, std::size_t hash_size) {
  constexpr std::size_t most_path_bytes = std::size_t{256} << 20U;
  std::vector<IndexEntry> entries;
  std::size_t path_bytes = 0;
  std::ignore = edit_git_index(index, hash_size, IndexAuthor::host, [&](const IndexItem& item) {
    path_bytes += item.path.size();
    if (path_bytes <= most_path_bytes) entries.push_back({std::string(item.path), item.is_gitlink});
  });
  return entries;
}

}  // namespace postern::view
