#include "sandbox-glue/workspace/git_layout.hpp"

#include <algorithm>
#include <climits>

#include "proxy/core/files.hpp"
#include "proxy/wire/byte_reader.hpp"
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

// Version 4 stores how much of the path before to drop, in seven bits a byte.
std::size_t take_index_varint(std::string_view& bytes) {
  std::size_t value = 0;
  while (!bytes.empty()) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    value |= byte & 0x7FU;
    if (byte < 0x80U) break;
    value = (value + 1) << 7U;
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

std::vector<IndexEntry> read_git_index(const Path& git_directory) {
  if (!is_file(git_directory / "index")) return {};
  const auto index = read_file(git_directory / "index", std::size_t{256} << 20U);
  if (!index) return {};
  const auto format =
      local_git_value(common_directory_of(git_directory), "extensions.objectformat");
  return parse_git_index(*index, format == "sha256" ? 32 : 20);
}

std::vector<IndexEntry> parse_git_index(std::string_view index, std::size_t hash_size) {
  constexpr std::size_t header_size = 12;
  constexpr std::size_t mode_offset = 24;
  constexpr std::size_t status_size = 40;
  constexpr std::size_t has_more_flags = 0x4000;
  constexpr std::size_t most_path_bytes = std::size_t{256} << 20U;
  if (index.size() < header_size || !index.starts_with("DIRC")) return {};
  const bool compressed = ByteReader(index.substr(4)).number(4) == 4;
  const auto count = ByteReader(index.substr(8)).number(4);
  index.remove_prefix(header_size);

  std::vector<IndexEntry> entries;
  std::string path;
  std::size_t path_bytes = 0;
  while (entries.size() < count && index.size() > status_size + hash_size + 4) {
    const bool is_submodule =
        (ByteReader(index.substr(mode_offset)).number(4) & 0170000U) == 0160000U;
    const auto flags = ByteReader(index.substr(status_size + hash_size)).number(2);
    const auto fixed = status_size + hash_size + ((flags & has_more_flags) != 0 ? 4 : 2);
    index.remove_prefix(fixed);
    const auto dropped = compressed ? take_index_varint(index) : path.size();
    const auto length = index.find('\0');
    if (length > PATH_MAX || dropped > path.size()) break;
    path.resize(path.size() - dropped);
    path += index.substr(0, length);
    path_bytes += path.size();
    if (path_bytes > most_path_bytes) break;
    entries.push_back({path, is_submodule});
    const auto padding = compressed ? 1 : 8 - ((fixed + length) % 8);
    index.remove_prefix(std::min(index.size(), length + padding));
  }
  return entries;
}

}  // namespace postern::view
