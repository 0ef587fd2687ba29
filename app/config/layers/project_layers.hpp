// What a project adds to the user's config, as far as the user has trusted it.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace postern {

inline constexpr std::string_view project_file_name = ".postern.yaml";

// The bytes of that file and of those that it extends, by their paths from the checkout. Empty for
// a project that has no such file.
using ProjectFiles = std::map<std::string, std::string>;

struct ProjectLayer {
  std::filesystem::path checkout;
  std::filesystem::path root;
  ProjectFiles files;
  // Only the version that the checkout has now allows anything. Any other only restricts.
  bool in_force = false;
};

struct ProjectLayers {
  std::filesystem::path checkout;    // of the working directory
  std::vector<ProjectLayer> layers;  // the one in force first
  std::string notice;                // a line for the user, if none is in force and one could be
};

}  // namespace postern
