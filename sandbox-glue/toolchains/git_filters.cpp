#include "sandbox-glue/toolchains/git_filters.hpp"

#include <algorithm>
#include <set>

#include "proxy/core/text.hpp"
#include "sandbox-glue/git/gitlinks.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"

namespace postern::view {
namespace {

bool is_lfs_setting(const GitSetting& setting) {
  return setting.section == "filter" && setting.subsection == "lfs";
}

std::string attributes_of(const Path& checkout, const Path& git_directory) {
  constexpr std::size_t most_bytes = std::size_t{4} << 20U;
  auto text = small_file(checkout / ".gitattributes") + '\n' +
              small_file(common_directory_of(git_directory) / "info/attributes") + '\n';
  visit_git_index(git_directory, [&](const IndexItem& item) {
    if (item.path.ends_with("/.gitattributes") && text.size() < most_bytes) {
      text += small_file(checkout / item.path) + '\n';
    }
  });
  return text;
}

bool has_commit_hook(const Path& directory) {
  return present(directory / "pre-commit") || present(directory / "commit-msg") ||
         present(directory / "prepare-commit-msg");
}

}  // namespace

std::string lfs_filter_config(const std::vector<GitSetting>& global) {
  if (std::ranges::none_of(global, is_lfs_setting)) return {};
  const bool skips = std::ranges::any_of(global, [](const GitSetting& setting) {
    return is_lfs_setting(setting) && setting.value.value_or("").contains("--skip");
  });
  return fmt::format(
      "[filter \"lfs\"]\n\tclean = git-lfs clean -- %f\n\tsmudge = git-lfs smudge{0} -- %f\n"
      "\tprocess = git-lfs filter-process{0}\n\trequired = true\n",
      skips ? " --skip" : "");
}

std::vector<std::string> warnings_of_absent_filters(const std::vector<GitSetting>& global,
                                                    std::string attributes, const Path& checkout,
                                                    const Path& home) {
  std::set<std::pair<std::string, std::string>> drivers;
  std::string hooks;
  for (const auto& setting : global) {
    const auto pattern = setting.pattern();
    if (pattern == "core.hookspath") hooks = setting.value.value_or("");
    if (!is_lfs_setting(setting) && (pattern == "filter.*.clean" || pattern == "filter.*.process" ||
                                     pattern == "merge.*.driver")) {
      drivers.emplace(setting.section, setting.subsection.value_or(""));
    }
  }
  const auto git_directory = git_directory_of(checkout);
  if (!git_directory || (drivers.empty() && hooks.empty())) return {};
  for (const auto& setting : read_git_config(common_directory_of(*git_directory) / "config")) {
    if (setting.pattern() == "core.hookspath") hooks.clear();
    drivers.erase({setting.section, setting.subsection.value_or("")});
  }
  if (!drivers.empty()) attributes += '\n' + attributes_of(checkout, *git_directory);
  std::ranges::replace_if(
      attributes, [](char c) { return c == '\t' || c == '\r' || c == '\n'; }, ' ');

  std::vector<std::string> lines;
  for (const auto& [kind, name] : drivers) {
    if (!attributes.contains(fmt::format(" {}={} ", kind, name))) continue;
    lines.push_back(fmt::format(
        "git inside lacks your global `{}.{}`, so commits made there store other content than "
        "outside; set it in the repository's config",
        kind, printable(name, 80)));
  }
  if (!hooks.empty() && has_commit_hook(anchored(hooks, checkout, home))) {
    lines.emplace_back(
        "git inside lacks your global `core.hooksPath`, so commits made there skip those hooks; "
        "set it in the repository's config, and --read its directory");
  }
  return lines;
}

}  // namespace postern::view
