// `.postern.yaml`: how it is found, which keys it may have, and where its paths lead.
#pragma once

#include <span>

#include "app/config/layers/project_layers.hpp"
#include "app/config/reader.hpp"

namespace postern {

inline constexpr std::size_t max_project_file_bytes = std::size_t{64} << 10U;

struct ProjectKey {
  enum class Effect {
    allows,     // a list that counts only while the file is in force
    restricts,  // a list that counts as long as the version is remembered
    limits,     // the stricter of the user's value and this one holds, as long too
    names,      // the user's credentials
  };

  std::string_view section;
  std::string_view key;
  Effect effect;
  std::string_view heading;  // under which `postern trust` shows its values
};

// Any other key is refused, so none can take effect without having been shown.
std::span<const ProjectKey> project_keys();
// Null if the tree does not have it.
const YamlNode* find_key(const YamlNode& root, const ProjectKey& key);

// A regular file of bounded size, reached through no link. It never waits.
Result<std::string> read_project_file(const std::filesystem::path& checkout,
                                      const std::string& name);
// Reads each file once. Only this parses what the user has not trusted.
Result<ProjectFiles> read_project_files(const std::filesystem::path& checkout);

// One version as a tree, read from `layer.files` alone. Its lists are flat and its paths absolute.
// Of a version that is not in force, `sandbox.read` has only what lies in `checkout`.
YamlNode read_project_tree(ConfigReader& reader, const ProjectLayer& layer,
                           const std::filesystem::path& checkout);

// On one line, as YAML's brackets would have it. Not safe for a terminal.
std::string as_flow_text(const YamlNode& node);

}  // namespace postern
