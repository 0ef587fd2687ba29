#include "sandbox-glue/workspace/warnings.hpp"

#include <set>

#include "sandbox-glue/workspace/git_layout.hpp"
#include "sandbox-glue/workspace/notes.hpp"

namespace postern::view {
namespace {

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

std::vector<std::string> workspace_warnings(const Path& working_directory,
                                            const std::vector<Path>& sockets,
                                            const std::vector<Path>& hidden) {
  std::vector<std::string> warnings;
  const auto warn_of = [&](const std::vector<Path>& paths, fmt::format_string<std::string> text) {
    if (!paths.empty()) warnings.push_back(fmt::format(text, first_few(paths, working_directory)));
  };
  warn_of(sockets, "the sandbox can connect to sockets of the host: {}; mask them with --hide");
  warn_of(tracked_among(hidden, working_directory),
          "git tracks {}, so the sandbox can read it in the history");
  return warnings;
}

}  // namespace postern::view
