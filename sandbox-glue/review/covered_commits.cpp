#include "sandbox-glue/review/covered_commits.hpp"

#include <algorithm>

#include "proxy/core/text.hpp"
#include "sandbox-glue/review/git_files.hpp"

namespace postern::view {

Result<std::string> without_hosts_history(const Path& repository) {
  auto known = host_refs(repository);
  if (!known) return pass(known);
  std::string lines;
  for (const auto& [name, value] : *known) {
    if (is_object_name(value)) lines += '^' + value + '\n';
  }
  return lines;
}

Result<std::map<std::string, std::string>> find_covered_commits(
    const CleanView& view, const Path& repository, const std::set<std::string>& tips,
    const CoveredFiles& covered, const std::vector<Path>& checkouts) {
  std::map<std::string, std::string> found;
  if (covered.empty() || tips.empty()) return found;
  auto known = without_hosts_history(repository);
  if (!known) return pass(known);
  // Empty if there is none. Even one that a later commit removes is written by a rebase.
  const auto first_covered_in = [&](const std::string& revisions) -> Result<std::string> {
    auto paths = view.git({"log", "--format=", "--name-only", "-z", "-c", "--root", "--no-renames",
                           "--diff-filter=d", "--ignore-missing", "--stdin"},
                          revisions + *known);
    if (!paths) return paths;
    for (const auto path : split(*paths, '\0')) {
      const auto has_it = [&](const Path& checkout) { return covered.has(checkout, path); };
      if (std::ranges::any_of(checkouts, has_it)) return std::string(path);
    }
    return std::string();
  };
  std::string all;
  for (const auto& tip : tips) all += tip + '\n';
  auto any = first_covered_in(all);
  if (!any) return pass(any);
  if (any->empty()) return found;
  for (const auto& tip : tips) {
    auto path = first_covered_in(tip + '\n');
    if (!path) return pass(path);
    if (!path->empty()) found.emplace(tip, std::move(*path));
  }
  return found;
}

}  // namespace postern::view
