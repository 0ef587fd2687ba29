#include "sandbox-glue/view/git_identity.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/toolchains/git_filters.hpp"
#include "sandbox-glue/view/directory.hpp"
#include "sandbox-glue/view/git_signing.hpp"
#include "sandbox-glue/view/system.hpp"

namespace postern::view {
namespace {

constexpr auto carried_git_settings = std::to_array<std::string_view>({"user.name",
                                                                       "user.email",
                                                                       "author.name",
                                                                       "author.email",
                                                                       "committer.name",
                                                                       "committer.email",
                                                                       "init.defaultbranch",
                                                                       "core.autocrlf",
                                                                       "core.eol",
                                                                       "pull.rebase",
                                                                       "pull.ff",
                                                                       "push.default",
                                                                       "push.autosetupremote",
                                                                       "fetch.prune",
                                                                       "merge.conflictstyle",
                                                                       "rebase.autostash",
                                                                       "core.safecrlf",
                                                                       "core.commentchar",
                                                                       "commit.cleanup",
                                                                       "i18n.commitencoding",
                                                                       "merge.renormalize"});

Path git_settings_directory(const Environment& host, const Path& home) {
  const Path named = value_of(host, "XDG_CONFIG_HOME");
  return (named.is_absolute() ? named : home / ".config") / "git";
}

// The text of the file that the setting names, or else of the one with the usual name.
std::string users_git_file(const Mounts& mounts, const std::vector<GitSetting>& global,
                           const Environment& host, const Path& home, std::string_view pattern,
                           const char* usual_name) {
  auto file = git_settings_directory(host, home) / usual_name;
  for (const auto& setting : global) {
    if (setting.pattern() == pattern) file = anchored(setting.value.value_or(""), home, home);
  }
  // Where a sandbox can change the file or the setting, it could have any file copied in.
  const auto may_be_planted = [&mounts](const Path& path) {
    const auto resolved = resolve(path);
    return mounts.may_be_planted(resolved.path) || mounts.replaceable_link(resolved) != nullptr;
  };
  const bool planted = may_be_planted(file) || may_be_planted(home / ".gitconfig") ||
                       may_be_planted(git_settings_directory(host, home) / "config");
  return planted ? "" : small_file(file);
}

struct GlobalGitReader {
  bool holds(std::string_view condition, const Path& file) const {
    constexpr std::string_view has_remote = "hasconfig:remote.*.url:";
    if (condition.starts_with(has_remote)) {
      return std::ranges::any_of(
          read_git_config(git_directory / "config"), [&](const GitSetting& setting) {
            return setting.pattern() == "remote.*.url" &&
                   glob_matches(condition.substr(has_remote.size()), setting.value.value_or(""));
          });
    }
    const bool any_case = condition.starts_with("gitdir/i:");
    if (!any_case && !condition.starts_with("gitdir:")) return false;
    std::string glob(condition.substr(condition.find(':') + 1));
    if (glob.starts_with("~/")) glob.replace(0, 1, home.native());
    if (glob.starts_with("./")) glob.replace(0, 1, file.parent_path().native());
    if (!glob.starts_with('/')) glob.insert(0, "**/");
    if (glob.ends_with('/')) glob += "**";
    return any_case ? glob_matches(to_lower(glob), to_lower(git_directory.native()))
                    : glob_matches(glob, git_directory.native());
  }

  void read(const Path& file) {
    if (files_left-- <= 0) return;
    for (const auto& setting : read_git_config(file)) {
      const auto pattern = setting.pattern();
      if (pattern == "include.path" ||
          (pattern == "includeif.*.path" && holds(*setting.subsection, file))) {
        read(anchored(setting.value.value_or(""), file.parent_path(), home));
      } else {
        settings.push_back(setting);
      }
    }
  }

  const Path& home;
  const Path& git_directory;
  std::vector<GitSetting> settings;
  int files_left = 32;
};

}  // namespace

std::vector<GitSetting> global_git_settings(const Environment& host, const Path& home,
                                            const Path& git_directory) {
  GlobalGitReader reader{home, git_directory};
  if (const auto named = value_of(host, "GIT_CONFIG_GLOBAL"); !named.empty()) {
    reader.read(named);
  } else {
    reader.read(git_settings_directory(host, home) / "config");
    reader.read(home / ".gitconfig");
  }
  return std::move(reader.settings);
}

std::string global_git_attributes(const Mounts& mounts, const std::vector<GitSetting>& global,
                                  const Environment& host, const Path& home) {
  return users_git_file(mounts, global, host, home, "core.attributesfile", "attributes");
}

Result<Environment> mount_git_identity(Mounts& mounts, const std::vector<GitSetting>& global,
                                       const Environment& host, const Path& home,
                                       const IgnoreList& ignored) {
  const auto config_file = Path(own_directory) / "gitconfig";
  const auto ignore_file = Path(own_directory) / "gitignore";
  auto config = fmt::format("[include]\n\tpath = /etc/gitconfig\n[core]\n\texcludesFile = {}\n",
                            ignore_file.native());
  // git passes over a file that is not there.
  config += fmt::format("[include]\n\tpath = {}\n", git_signing_file().native());
  // `objects/pack` is a mount of its own, into which a push could not move its pack.
  config += "[receive]\n\tunpackLimit = 2000000000\n";
  config += lfs_filter_config(global);
  for (const auto& setting : global) {
    if (is_among(carried_git_settings, setting.pattern())) config += setting.to_text();
  }
  if (auto attributes = global_git_attributes(mounts, global, host, home); !attributes.empty()) {
    const auto attributes_file = Path(own_directory) / "gitattributes";
    config += fmt::format("[core]\n\tattributesFile = {}\n", attributes_file.native());
    mounts.add(attributes_file, MountKind::file, std::move(attributes));
  }
  auto added = ignored.add_lines(fmt::format(
      "{}\n*{}\n", users_git_file(mounts, global, host, home, "core.excludesfile", "ignore"),
      set_aside_suffix));
  if (!added) return pass(added);

  mounts.add(config_file, MountKind::file, config);
  mounts.add(ignore_file, MountKind::followed_file, ignored.file());
  return Environment{{"GIT_CONFIG_SYSTEM", config_file.native()}};
}

}  // namespace postern::view
