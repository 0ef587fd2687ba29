#include "sandbox-glue/workspace/warnings.hpp"

#include <algorithm>
#include <set>

#include "proxy/core/text.hpp"
#include "sandbox-glue/workspace/git_config.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"
#include "sandbox-glue/workspace/secrets.hpp"

namespace postern::view {
namespace {

std::string first_few(std::vector<Path> paths, const Path& base) {
  constexpr std::size_t most_named = 5;
  std::ranges::sort(paths);
  std::vector<std::string> names;
  for (const auto& path : paths) {
    if (names.size() < most_named) names.push_back(shown(path, base));
  }
  const auto rest = paths.size() - names.size();
  return join(names, ", ") + (rest > 0 ? fmt::format(" and {} more", rest) : "");
}

bool git_config_holds_token(const Path& file) {
  const auto settings = parse_git_config(small_file(file));
  return settings && std::ranges::any_of(*settings, [](const GitSetting& setting) {
           return setting.key == "extraheader" || has_url_with_secret(setting.value.value_or("")) ||
                  has_url_with_secret(setting.subsection.value_or(""));
         });
}

std::vector<Path> tracked_among(const std::vector<Path>& hidden, const Path& checkout) {
  const auto git_directory = git_directory_of(checkout);
  if (hidden.empty() || !git_directory) return {};
  std::set<std::string> tracked;
  for (auto& entry : read_git_index(*git_directory)) tracked.insert(std::move(entry.path));
  std::vector<Path> found;
  for (const auto& path : hidden) {
    const auto below = tracked.lower_bound(path.native() + '/');
    if (tracked.contains(path) || (below != tracked.end() && contains(path, *below))) {
      found.push_back(path);
    }
  }
  return found;
}

}  // namespace

std::vector<std::string> workspace_warnings(const Mounts& mounts, const Path& working_directory,
                                            const Scan& found,
                                            const std::vector<Path>& repositories,
                                            const std::vector<Path>& hidden) {
  std::vector<std::string> warnings;
  if (!found.likely_secrets.empty()) {
    warnings.push_back(fmt::format("the sandbox can read likely secrets: {}; mask them with --hide",
                                   first_few(found.likely_secrets, working_directory)));
  }
  std::vector<Path> configs;
  for (const auto& repository : repositories) {
    const auto config = repository / "config";
    if (mounts.shows(config) && git_config_holds_token(config)) configs.push_back(config);
  }
  if (!configs.empty()) {
    warnings.push_back(fmt::format(
        "the sandbox can read a token in a remote's URL or header in {}; take it out, or mask the "
        "file with --hide",
        first_few(configs, working_directory)));
  }
  if (!found.sockets.empty()) {
    warnings.push_back(
        fmt::format("the sandbox can connect to sockets of the host: {}; mask them with --hide",
                    first_few(found.sockets, working_directory)));
  }
  if (const auto tracked = tracked_among(hidden, working_directory); !tracked.empty()) {
    warnings.push_back(fmt::format(
        "git tracks {}, which the sandbox sees as empty; a commit made there may record that",
        first_few(tracked, working_directory)));
  }
  return warnings;
}

}  // namespace postern::view
