// Joins a project's layers to the user's config, so that they can loosen nothing of it.
#pragma once

#include "app/config/config.hpp"

namespace postern {

class ProjectJoin {
 public:
  // Both must outlive this. Errors go to the reader.
  ProjectJoin(ConfigReader& reader, const ProjectLayers& project);

  // Before the config is read: adds the lists.
  void lay_over(YamlNode& root) const;
  // After it, and before flags and presets: what depends on the user's own values.
  void bind(Config& config) const;

 private:
  void bind_credential(const YamlNode& entry, bool in_force, Config& config) const;
  void keep_restrictions_of_presets(const YamlNode* names, Config& config) const;

  ConfigReader& reader_;
  const ProjectLayers& project_;
  std::vector<YamlNode> trees_;  // of each layer
};

}  // namespace postern
