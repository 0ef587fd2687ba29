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
  return std::ranges::any_of(read_git_config(file), [](const GitSetting& setting) {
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
  std::vector<Path> configs;
  for (const auto& repository : repositories) {
    const auto config = repository / "config";
    if (mounts.shows(config) && git_config_holds_token(config)) configs.push_back(config);
  }
  std::vector<std::string> warnings;
  const auto warn_of = [&](const std::vector<Path>& paths, fmt::format_string<std::string> text) {
    if (!paths.empty()) warnings.push_back(fmt::format(text, first_few(paths, working_directory)));
  };
  warn_of(found.likely_secrets, "the sandbox can read likely secrets: {}; mask them with --hide");
  warn_of(configs,
          "the sandbox can read a token in a remote's URL or header in {}; take it out, or mask "
          "the file with --hide");
  warn_of(found.sockets,
          "the sandbox can connect to sockets of the host: {}; mask them with --hide");
  warn_of(tracked_among(hidden, working_directory),
          "git tracks {}, which the sandbox sees as empty; a commit made there may record that");
  return warnings;
}

}  // namespace postern::view
