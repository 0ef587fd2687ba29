#include <set>

#include "sandbox-glue/git/views.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"

namespace postern::view {
namespace {

struct NamedPlaceFinder {
  void add_with_links(const Path& place) {
    constexpr std::size_t most_entries = 256;
    if (!contains(common, tidy(place)) || !resolve(place).links.empty()) {
      places.insert(place.lexically_normal());
    }
    // A hook is often a link to a script in the checkout.
    for (const auto& entry : list(place, most_entries)) {
      if (entry.type == EntryType::link) places.insert(tidy(place / entry.name));
    }
  }

  void read(const Path& config) {
    constexpr std::size_t most_configs = 64;
    if (configs.size() >= most_configs || !configs.insert(tidy(config)).second) return;
    add_with_links(config);
    take(read_git_config(config), config.parent_path());
  }

  void take(const std::vector<GitSetting>& settings, const Path& directory) {
    for (const auto& setting : settings) {
      const auto pattern = setting.pattern();
      const auto value = setting.value.value_or("");
      if (value.empty()) continue;
      if (pattern == "core.hookspath") {
        add_with_links(anchored(value, checkout, home) / "");
      } else if (pattern == "core.fsmonitor" && value.contains('/')) {
        add_with_links(anchored(value, checkout, home));
      } else if (pattern == "include.path" || pattern == "includeif.*.path") {
        read(anchored(value, directory, home));
      }
    }
  }

  const Path& checkout;
  const Path& home;
  Path common;
  std::set<Path> configs;
  std::set<Path> places;
};

}  // namespace

std::vector<Path> places_named_by_git(const Path& checkout, const Path& home,
                                      const std::vector<GitSetting>& global_settings) {
  const auto git_directory = git_directory_of(checkout);
  if (!git_directory) return {};
  NamedPlaceFinder finder{checkout, home, common_directory_of(*git_directory)};
  finder.take(global_settings, finder.common);
  finder.read(finder.common / "config");
  finder.read(*git_directory / "config.worktree");
  finder.add_with_links(finder.common / "hooks/");
  return {finder.places.begin(), finder.places.end()};
}

}  // namespace postern::view
