#include "app/config/agents/setup_reader.hpp"

#include <algorithm>

#include "proxy/core/json.hpp"

namespace postern {
namespace {

view::SetupDocument read_setup_document(ConfigReader& reader, const YamlNode& node,
                                        const Preset& preset) {
  reader.expect_keys(node, "a document",
                     {"only", "only_of_project", "drop", "adopt", "defaults", "gateway", "shared"});
  view::SetupDocument document{.path = node.key,
                               .only = reader.texts(node.find("only")),
                               .only_of_project = reader.texts(node.find("only_of_project")),
                               .drop = reader.texts(node.find("drop"))};
  for (const auto* entry : reader.entries(node.find("adopt"), "EXAMPLE_KEY: /env/EXAMPLE_KEY")) {
    document.adopt[entry->key] = reader.text(*entry);
  }
  if (const auto* shared = node.find("shared")) document.is_shared = reader.boolean(*shared);
  json::value defaults = json::object();
  reader.read_into(defaults, node.find("defaults"), parse_json);
  if (const auto* key = node.find("gateway");
      key != nullptr && preset.api && !preset.api->url.empty()) {
    defaults.as_object()[reader.text(*key)] = preset.api->url;
    document.follows_api = true;
  }
  document.defaults = write_json(defaults);
  return document;
}

}  // namespace

view::AgentSetup read_agent_setup(ConfigReader& reader, const YamlNode& node,
                                  const Preset& preset) {
  reader.expect_keys(node, "`setup`",
                     {"folder", "variable", "moved", "copy", "never", "documents"});
  view::AgentSetup setup{.name = preset.name,
                         .moved = reader.texts(node.find("moved")),
                         .copy = reader.texts(node.find("copy")),
                         .never = reader.texts(node.find("never"))};
  if (const auto* folder = reader.required(node, "folder", ".agent")) {
    setup.folder = reader.text(*folder);
  }
  if (const auto* variable = node.find("variable")) setup.variable = reader.text(*variable);
  const auto documents = reader.entries(node.find("documents"), ".agent/settings.json: {}");
  setup.documents.reserve(documents.size());
  for (const auto* entry : documents) {
    setup.documents.push_back(read_setup_document(reader, *entry, preset));
  }
  return setup;
}

std::vector<YamlNode> sources_of(const YamlNode& credential, const Preset& preset) {
  std::vector<YamlNode> sources;
  for (const auto* source : ConfigReader::items(credential.find("source"))) {
    for (const auto& setup : preset.sandbox.setups) {
      const std::string usual = "~/" + setup.folder;
      const auto moved = environment_value(setup.variable);
      const auto* path = source->find("path");
      if (path == nullptr || !path->text.starts_with(usual + "/") || !moved.starts_with('/'))
        continue;
      std::ranges::find(sources.emplace_back(*source).children, "path", &YamlNode::key)
          ->text.replace(0, usual.size(), moved);
    }
    sources.push_back(*source);
  }
  return sources;
}

}  // namespace postern
