#include "app/config/agents/implied_preset.hpp"

#include <algorithm>

#include "app/config/agents/setup_reader.hpp"
#include "app/config/presets.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern {
namespace {

// Empty if there is none.
std::string preset_of_program(const std::string& program) {
  const std::string name = std::filesystem::path(program).filename();
  for (const PresetFile& file : preset_files()) {
    if (!file.text.contains("\ncommands:")) continue;
    auto reader = ConfigReader::for_document(file.name);
    const YamlNode root = reader.parse(file.text);
    if (is_among(reader.texts(root.find("commands")), name)) return std::string(file.name);
  }
  return {};
}

bool is_model_preset(const std::string& name) {
  const auto files = preset_files();
  const auto file = std::ranges::find(files, name, &PresetFile::name);
  // Loading one of these would run a program.
  if (file == files.end() || file->text.contains("\nregistries:")) return false;
  const auto preset = load_preset(name);
  return preset && !preset->needs.empty();
}

bool names_api_of(const Preset& preset, const std::vector<Rule>& rules) {
  const auto is_same = [](const Rule& one, const Rule& other) {
    return one.host.host == other.host.host && one.host.wildcard == other.host.wildcard &&
           one.host.port.value_or(every_port).shared_with(other.host.port.value_or(every_port));
  };
  return std::ranges::any_of(preset.guards, [&](const CredentialScope& guard) {
    return std::ranges::find_first_of(rules, guard.hosts, is_same) != rules.end();
  });
}

// A variable or a file of the preset's keys that the user gives to the sandbox as it is.
std::optional<std::string> shared_key_of(const Preset& preset, const PolicyFlags& flags,
                                         const SandboxConfig& sandbox) {
  std::vector<std::string> shared = flags.shared;
  shared.insert(shared.end(), sandbox.env.begin(), sandbox.env.end());
  shared.insert(shared.end(), sandbox.read.begin(), sandbox.read.end());
  shared.insert(shared.end(), sandbox.write.begin(), sandbox.write.end());
  std::error_code ignored;
  const auto place_of = [here = std::filesystem::current_path(ignored)](std::string_view path) {
    return view::resolve(view::anchored(path, here, environment_value("HOME"))).path;
  };
  for (const YamlNode& credential : preset.credentials) {
    for (const YamlNode& source : sources_of(credential, preset)) {
      const auto* name = source.find("name");
      const auto* path = source.find("path");
      const auto gives_it = [&](const std::string& entry) {
        return name != nullptr ? split_once(entry, '=').first == name->text
                               : view::contains(place_of(entry), place_of(path->text));
      };
      if (std::ranges::any_of(shared, gives_it)) return (name != nullptr ? name : path)->text;
    }
  }
  return std::nullopt;
}

std::optional<std::string> objection_to_preset(const Preset& preset, const PolicyFlags& flags,
                                               const Config& config) {
  for (const auto& name : config.presets) {
    if (is_model_preset(name)) return fmt::format("the preset {} is named", name);
  }
  if (names_api_of(preset, config.policy.allow)) return "a rule of yours allows its API";
  if (!is_among(config.lapsed_presets, preset.name) &&
      (std::ranges::any_of(config.lapsed_presets, is_model_preset) ||
       names_api_of(preset, config.lapsed_rules))) {
    return "a .postern.yaml that you once trusted gave it an API in another way";
  }
  for (const auto& [name, credential] : config.credentials) {
    const bool is_presets = std::ranges::count(preset.credentials, name, &YamlNode::key) > 0;
    const bool is_enabled = is_among(config.policy.credentials, name);
    const bool is_for_api = names_api_of(preset, credential.scope.hosts);
    const bool fills_variable = std::ranges::any_of(preset.credentials, [&](const YamlNode& node) {
      return node.find("env") != nullptr && is_among(credential.env, node.find("env")->text);
    });
    if (is_presets ? !is_for_api : is_enabled && (is_for_api || fills_variable)) {
      return fmt::format("the credential '{}' takes its place", name);
    }
  }
  if (const auto key = shared_key_of(preset, flags, config.sandbox)) {
    return fmt::format("the sandbox is given {}", *key);
  }
  return std::nullopt;
}

}  // namespace

void imply_preset(const PolicyFlags& flags, Config& config) {
  if (flags.program.empty()) return;
  const std::string name = preset_of_program(flags.program);
  if (name.empty() || is_among(config.presets, name)) return;
  SandboxConfig& sandbox = config.sandbox;
  const auto preset = load_preset(name);
  if (const auto objection =
          preset ? objection_to_preset(*preset, flags, config) : preset.error().message) {
    sandbox.agent_notice = fmt::format("not using the preset {}: {}", name, *objection);
  } else if (has_key_for(*preset, config)) {
    config.presets.push_back(name);
    sandbox.agent_notice = fmt::format("using the preset {}; --no-preset leaves it out", name);
  } else {
    // Its rules would refuse a login that was made inside.
    sandbox.setups = preset->sandbox.setups;
    sandbox.preset_env = preset->sandbox.env;
    sandbox.agent_notice =
        fmt::format("not using the rules of the preset {}, which needs {}", name, preset->needs);
  }
}

}  // namespace postern
