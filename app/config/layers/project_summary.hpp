// What a project's file lets a sandbox do, in words and in full.
#pragma once

#include "app/config/config.hpp"

namespace postern {

// Both are safe for a terminal. The heading completes "A sandbox here can".
struct ProjectTerm {
  std::string heading;
  std::string text;

  auto operator<=>(const ProjectTerm&) const = default;
};

// Those of one heading follow each other. `own` is the user's config, for its credentials. What
// that has already is listed too, since the trust holds under every profile.
Result<std::vector<ProjectTerm>> summarize_project(const ProjectLayer& layer, const Config& own);

}  // namespace postern
