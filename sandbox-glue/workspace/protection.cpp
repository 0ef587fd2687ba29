#include "sandbox-glue/workspace/protection.hpp"

#include <sys/stat.h>

#include <array>
#include <set>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"

namespace postern::view {
namespace {

// If it exists, all of it is read-only. If not, it may be made, but not with these files.
struct AutoRunSetting {
  const char* name;
  std::string_view files = {};
};

constexpr auto auto_run_settings = std::to_array<AutoRunSetting>({
    // Agents.
    {".claude", "settings.json settings.local.json hooks commands agents skills"},
    {".codex", "config.toml hooks.json"},
    {".cursor", "mcp.json hooks.json environment.json"},
    {".gemini", "settings.json commands"},
    {".windsurf", "hooks.json"},
    {".opencode"},
    {"opencode.json"},
    {".mcp.json"},
    {".aider.conf.yml"},
    // Editors.
    {".vscode", "settings.json tasks.json launch.json mcp.json"},
    {".idea", "workspace.xml runConfigurations startup.xml watcherTasks.xml"},
    {".zed", "settings.json tasks.json debug.json"},
    {".devcontainer"},
    {".devcontainer.json"},
    {".exrc"},
    {".nvim.lua"},
    {".dir-locals.el"},
    // Shells.
    {".envrc"},
    {"mise.toml"},
    {".mise.toml"},
    {"mise.local.toml"},
    // What hook managers run.
    {".husky"},
    {".pre-commit-config.yaml"},
    {"lefthook.yml"},
    {".lefthook.yml"},
    {"lefthook-local.yml"},
});

// Each mount slows the start. Repositories beyond these are left to the guard.
constexpr std::size_t most_mounted_repositories = 16;

class Protector {
 public:
  Protector(Mounts& mounts, Guard& guard, const Workspace& workspace)
      : mounts_(mounts), guard_(guard), workspace_(workspace) {}

  void protect_settings(const Path& root) {
    for (const auto& setting : auto_run_settings) {
      const auto place = root / setting.name;
      if (setting.files.empty() || resolve(place).path != place || present(place)) {
        freeze(place);
      } else if (!is_lifted(place)) {
        for (const auto file : split(setting.files, ' ')) keep(place / file);
      }
    }
  }

  // A mount would stop `rm -rf build`, so a clone that lies deeper than `near` has only the guard.
  void protect_checkout(const Path& checkout, bool near) {
    const auto git_directory = git_directory_of(checkout);
    if (!git_directory) return;
    const auto common = common_directory_of(*git_directory);
    protect_repository(common, near);
    protect_repository(*git_directory, near);
    if (!near) return;
    if (is_root(checkout) && *git_directory != checkout / ".git") {
      keep_links(resolve(checkout / ".git"));
      if (is_file(checkout / ".git")) freeze(checkout / ".git");
    }
    freeze_named_files(workspace_.global_git_settings, checkout, common);
    for (const auto& file : {common / "config", *git_directory / "config.worktree"}) {
      freeze_files_named_in(file, checkout);
    }
  }

  void protect_repository(const Path& git_directory, bool near) {
    for (const auto& place : guard_.add_repository(git_directory)) {
      repositories_.push_back(place);
      if (is_lifted(place / "hooks")) guard_.leave_hooks_alone(place);
      if (!near || mounted_ >= most_mounted_repositories) continue;
      if (place.parent_path().filename() == "worktrees") {
        // `git worktree prune` would take a checkout that is out of view for one that is gone.
        const auto checkout = checkout_of(place);
        if (mounts_.shows(checkout) || !present(checkout)) continue;
        mounts_.add(place, MountKind::read_only);
      } else {
        ::mkdir((place / "hooks").c_str(), 0777);
        freeze(place / "hooks");
      }
      ++mounted_;
    }
  }

  bool is_root(const Path& place) const { return is_among(workspace_.roots, place); }
  std::vector<Path> repositories() && { return std::move(repositories_); }

 private:
  bool is_lifted(const Path& place) const { return is_among(workspace_.lifted, place); }

  void keep(const Path& place) {
    if (mounts_.is_writable(place) && !is_lifted(place)) guard_.keep_as_it_is(place);
  }

  void keep_links(const Resolved& resolved) {
    for (const auto& link : resolved.links) keep(link.place);
  }

  void freeze(const Path& path) {
    constexpr std::size_t most_entries = 256;
    const auto resolved = resolve(path);
    const auto& place = resolved.path;
    if (is_lifted(place)) return;
    keep_links(resolved);
    if (!mounts_.is_writable(place) || is_root(place)) return;
    if (!resolved.exists) {
      keep(place);
      return;
    }
    mounts_.add(place, MountKind::read_only);
    guard_.expect_unreplaced(place);
    // A hook is often a link to a script in the checkout.
    for (const auto& entry : list(place, most_entries)) {
      if (entry.type == EntryType::link) freeze(place / entry.name);
    }
  }

  void freeze_files_named_in(const Path& config, const Path& checkout) {
    if (!configs_.insert(tidy(config)).second) return;
    if (!resolve(config).links.empty()) freeze(config);
    freeze_named_files(read_git_config(config), checkout, config.parent_path());
  }

  void freeze_named_files(const std::vector<GitSetting>& settings, const Path& checkout,
                          const Path& config_directory) {
    for (const auto& setting : settings) {
      const auto pattern = setting.pattern();
      const auto value = setting.value.value_or("");
      if (value.empty()) continue;
      if (pattern == "core.hookspath" || (pattern == "core.fsmonitor" && value.contains('/'))) {
        freeze(anchored(value, checkout, workspace_.home));
      } else if (pattern == "include.path" || pattern == "includeif.*.path") {
        const auto included = anchored(value, config_directory, workspace_.home);
        freeze(included);
        freeze_files_named_in(included, checkout);
      }
    }
  }

  Mounts& mounts_;
  Guard& guard_;
  const Workspace& workspace_;
  std::vector<Path> repositories_;
  std::set<Path> configs_;
  std::size_t mounted_ = 0;
};

}  // namespace

std::vector<Path> protect_workspace(Mounts& mounts, Guard& guard, const Workspace& workspace,
                                    const Scan& found) {
  Protector protector(mounts, guard, workspace);
  for (const auto& root : workspace.roots) {
    protector.protect_checkout(root, true);
    protector.protect_settings(root);
  }
  for (const auto& checkout : found.checkouts) {
    if (protector.is_root(checkout)) continue;
    protector.protect_checkout(checkout, protector.is_root(checkout.parent_path()));
  }
  for (const auto& bare : found.bare_repositories) {
    protector.protect_repository(bare, protector.is_root(bare));
  }
  return std::move(protector).repositories();
}

}  // namespace postern::view
