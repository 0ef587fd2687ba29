#include "sandbox-glue/workspace/places.hpp"

#include <algorithm>
#include <array>
#include <climits>

#include <fmt/core.h>

#include "proxy/core/lists.hpp"

namespace postern::view {
namespace {

constexpr auto settings = std::to_array<std::string_view>({
    // Agents
    ".claude",
    ".codex",
    ".cursor",
    ".gemini",
    ".windsurf",
    ".opencode",
    "opencode.json",
    ".mcp.json",
    ".aider.conf.yml",
    // Postern
    ".postern.yaml",
    // Editors
    ".vscode",
    ".idea",
    ".zed",
    ".devcontainer",
    ".devcontainer.json",
    ".exrc",
    ".nvim.lua",
    ".dir-locals.el",
    // Shells
    ".envrc",
    "mise.toml",
    ".mise.toml",
    "mise.local.toml",
    // Hook managers
    ".husky",
    ".pre-commit-config.yaml",
    "lefthook.yml",
    ".lefthook.yml",
    "lefthook-local.yml",
});

constexpr auto package_directories =
    std::to_array<std::string_view>({"node_modules", "site-packages", "vendor", "_deps"});
constexpr auto build_directories = std::to_array<std::string_view>(
    {"build", "dist", "target", ".build", ".cache", ".terraform", ".tox", ".venv", "venv"});

}  // namespace

std::span<const std::string_view> setting_names() {
  return settings;
}

bool is_setting_name(std::string_view name) {
  // This is asked of every file.
  return (name.starts_with('.') || name.starts_with('l') || name.starts_with('m') ||
          name.starts_with('o')) &&
         is_among(settings, name);
}

bool is_work_within_setting(const Path& place) {
  return place.parent_path().filename() / place.filename() == work_within_setting;
}

std::optional<Directory> child_to_search(const Directory& parent, const Path& place) {
  if (is_work_within_setting(place) || place.native().size() > PATH_MAX) return std::nullopt;
  return parent.child(place.filename());
}

bool is_disposable(const Path& root, const Path& place) {
  for (Path above = place.parent_path(); above != root && contains(root, above);
       above = above.parent_path()) {
    const std::string name = above.filename();
    if (is_among(package_directories, name) || is_among(build_directories, name) ||
        is_work_within_setting(above)) {
      return true;
    }
  }
  return false;
}

bool is_in_agents_worktree(const Path& place) {
  return place.native().contains(fmt::format("/{}/", work_within_setting));
}

bool is_in_package(const Path& place) {
  return std::ranges::any_of(
      place, [](const Path& part) { return is_among(package_directories, part.native()); });
}

}  // namespace postern::view
