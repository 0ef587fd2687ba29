#pragma once

#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>

#include "proxy/core/text.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

// `a, b and 3 more`.
inline std::string first_few(const auto& paths, const Path& base) {
  constexpr std::size_t most_named = 5;
  std::vector<std::string> names;
  for (const Path& path : paths) {
    if (names.size() < most_named) names.push_back(shown(path, base));
  }
  const auto rest = paths.size() - names.size();
  return join(names, ", ") + (rest > 0 ? fmt::format(" and {} more", rest) : "");
}

// What the user is to be told of the workspace: one line a place, and no more than fit on a screen.
class Notes {
 public:
  Notes(Path working_directory, Path originals)
      : working_directory_(std::move(working_directory)), originals_(std::move(originals)) {}

  void add(const Path& subject, std::string_view text) { notes_.try_emplace(subject, text); }
  // It was on the host, and so may be the user's own.
  void add_taken(const Path& place) { taken_.insert(place); }

  std::vector<std::string> take_lines() {
    constexpr std::size_t most_lines = 20;
    std::vector<std::string> lines;
    for (const auto& [subject, text] : notes_) {
      if (lines.size() == most_lines) {
        lines.push_back(fmt::format("and {} more like those", notes_.size() - most_lines));
        break;
      }
      lines.push_back(fmt::format("{}: {}", shown(subject, working_directory_), text));
    }
    if (!taken_.empty()) {
      lines.push_back(fmt::format(
          "took what could run on the host out of {}, since it appeared during the run; if it is "
          "yours, `postern changes apply` puts it back, and {} has each version",
          first_few(taken_, working_directory_), shown(originals_)));
    }
    notes_.clear();
    taken_.clear();
    return lines;
  }

 private:
  Path working_directory_;
  Path originals_;
  std::map<Path, std::string> notes_;
  std::set<Path> taken_;
};

}  // namespace postern::view
