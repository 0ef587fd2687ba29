// The private homes of a state directory, and whose each is.
#pragma once

#include <optional>

#include "proxy/core/result.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

enum class HomeState {
  present,  // its project is there
  gone,
  unknown,  // no run has noted its project, or the disk with that is not mounted
  named,
};

struct ListedHome {
  Path path;
  HomeState state;
  std::optional<Path> project;
  bool is_in_use;
};

// Nothing is made.
Result<Path> named_home_path(const Path& state_directory, std::string_view name);

std::vector<ListedHome> list_homes(const Path& state_directory);

bool knows_project_of(const Path& home);
Result<> note_project_of(const Path& home, const Path& project);

enum class HomeRemoval { removed, absent, in_use };
Result<HomeRemoval> remove_home(const Path& home);

}  // namespace postern::view
