#include "app/config/layers/project_join.hpp"

#include <algorithm>
#include <set>

#include "app/config/layers/extends.hpp"
#include "app/config/layers/narrowing.hpp"
#include "app/config/layers/project_file.hpp"
#include "app/config/presets.hpp"
#include "app/config/sections.hpp"
#include "proxy/core/lists.hpp"

namespace postern {
namespace {

YamlNode map_holding(std::string_view key, YamlNode child) {
  YamlNode map{.kind = YamlNode::Kind::map, .key = std::string(key)};
  map.children.push_back(std::move(child));
  return map;
}

void bind_project_limits(ConfigReader& reader, const YamlNode& tree, Config& config) {
  YamlNode limits{.kind = YamlNode::Kind::map};
  for (const ProjectKey& key : project_keys()) {
    const auto* value = find_key(tree, key);
    if (value != nullptr && key.effect == ProjectKey::Effect::limits) {
      limits.children.push_back(*value);
    }
  }
  const PolicySettings binding = read_policy(reader, limits, config);
  PolicySettings& policy = config.policy;
  bind_limits(policy, binding);
  if (limits.find("unlisted") != nullptr && policy.unlisted != Unlisted::deny) {
    policy.unlisted = binding.unlisted;
  }
}

// The user's config says which non-public addresses anybody else may open.
void check_project_addresses(ConfigReader& reader, const YamlNode* allow, const Config& config) {
  // The rules' warnings have been given.
  ConfigReader quiet = reader;
  for (const auto* item : ConfigReader::items(allow)) {
    const auto rule = read_rule(quiet, *item, RuleList::allow);
    if (rule && !check_grantable(*rule, config.network)) {
      reader.error(*item,
                   "this rule opens a non-public address that your `network.grantable` lacks; add "
                   "it there, or use `sandbox.host_ports` for a port of this machine");
    }
  }
}

}  // namespace

ProjectJoin::ProjectJoin(ConfigReader& reader, const ProjectLayers& project)
    : reader_(reader), project_(project) {
  trees_.reserve(project.layers.size());
  for (const ProjectLayer& layer : project.layers) {
    trees_.push_back(read_project_tree(reader, layer, project.checkout));
  }
}

void ProjectJoin::lay_over(YamlNode& root) const {
  for (const ProjectKey& key : project_keys()) {
    YamlNode list{.kind = YamlNode::Kind::list, .key = std::string(key.key)};
    std::set<std::string> of_earlier_layers;
    for (std::size_t index = 0; index < trees_.size(); ++index) {
      if (key.effect != ProjectKey::Effect::restricts &&
          (key.effect != ProjectKey::Effect::allows || !project_.layers[index].in_force)) {
        continue;
      }
      const auto items = ConfigReader::items(find_key(trees_[index], key));
      for (const auto* item : items) {
        if (!of_earlier_layers.contains(as_flow_text(*item))) list.children.push_back(*item);
      }
      for (const auto* item : items) of_earlier_layers.insert(as_flow_text(*item));
    }
    if (list.children.empty()) continue;
    postern::lay_over(root, map_holding("", map_holding(key.section, std::move(list))));
  }
}

void ProjectJoin::bind(Config& config) const {
  for (std::size_t index = 0; index < trees_.size() && !reader_.failed(); ++index) {
    const ProjectLayer& layer = project_.layers[index];
    if (layer.in_force && !layer.files.empty()) {
      config.project_file = layer.checkout / project_file_name;
    }
    const auto* policy = trees_[index].find("policy");
    if (policy == nullptr) continue;
    bind_project_limits(reader_, trees_[index], config);
    for (const auto* entry : ConfigReader::items(policy->find("credentials"))) {
      bind_credential(*entry, layer.in_force, config);
    }
    if (layer.in_force) {
      check_project_addresses(reader_, policy->find("allow"), config);
    } else {
      keep_restrictions_of_presets(policy->find("presets"), config);
      std::ranges::move(read_rules(reader_, policy->find("allow"), RuleList::allow),
                        std::back_inserter(config.lapsed_rules));
    }
  }
}

// The entry is a name, or a map with `name`, `optional` and what narrows it.
void ProjectJoin::bind_credential(const YamlNode& entry, bool in_force, Config& config) const {
  const YamlNode* written = &entry;
  bool is_optional = !in_force;
  CredentialNarrowing narrowing;
  if (entry.kind == YamlNode::Kind::map) {
    reader_.expect_keys(entry, "a project's use of your credential",
                        {"name", "optional", "repositories", "permissions", "scopes"});
    written = reader_.required(entry, "name", "llm");
    if (const auto* optional = entry.find("optional")) is_optional |= reader_.boolean(*optional);
    YamlNode rest = entry;
    std::erase_if(rest.children, [](const YamlNode& part) { return part.key == "optional"; });
    narrowing = read_narrowing(reader_, rest);
  }
  const std::string name = written != nullptr ? reader_.text(*written) : "";
  const auto found = config.credentials.find(name);
  if (reader_.failed() || (found == config.credentials.end() && is_optional)) return;
  if (!in_force) {
    guard_hosts_of(found->second.scope, config.policy);
    std::ranges::copy(found->second.scope.hosts, std::back_inserter(config.lapsed_rules));
  } else if (const auto enabled = enable_credential(name, config, config.policy); !enabled) {
    reader_.error(entry, "{}", enabled.error().message);
    return;
  }
  if (narrowing == CredentialNarrowing()) return;
  CredentialConfig& credential = found->second;
  auto source = narrowed(credential.source, narrowing);
  if (source) {
    credential.source = std::move(*source);
  } else if (in_force) {
    reader_.error(entry, "the credential '{}': {}", name, source.error().message);
  } else {
    credential.absence =
        fmt::format("{} narrows it, and {}", reader_.source_of(entry), source.error().message);
    reader_.warn(entry,
                 fmt::format("the credential '{}' is left out: {}", name, source.error().message));
    std::erase(config.policy.credentials, name);
  }
}

void ProjectJoin::keep_restrictions_of_presets(const YamlNode* names, Config& config) const {
  PolicySettings& policy = config.policy;
  for (const auto* name : ConfigReader::items(names)) {
    const auto preset = reader_.take(*name, load_preset(name->text));
    if (!preset) return;
    config.lapsed_presets.push_back(preset->name);
    for (const Rule& rule : preset->deny) add_once(policy.deny, rule);
    for (const CredentialScope& guard : preset->guards) guard_hosts_of(guard, policy);
  }
}

}  // namespace postern
