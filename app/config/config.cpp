#include "app/config/config.hpp"

#include <cstdlib>

#include "app/config/ceilings.hpp"
#include "app/config/layers/extends.hpp"
#include "app/config/layers/project_join.hpp"
#include "app/config/presets.hpp"
#include "app/config/sections.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/ceiling/excess.hpp"
#include "proxy/policy/warnings.hpp"

namespace postern {
namespace {

void read_own_ca(ConfigReader& reader, const YamlNode& node, Config& config) {
  reader.expect_keys(node, "`ca`", {"certificate", "key"});
  const auto* certificate = reader.required(node, "certificate", "ca.pem");
  const auto* key = reader.required(node, "key", "ca-key.pem");
  if (certificate == nullptr || key == nullptr) return;
  config.ca = CaConfig{reader.path(*certificate), reader.path(*key)};
  config.trusted_files.push_back(config.ca->certificate);
  config.secret_files.push_back(config.ca->key);
}

void read_config_sections(ConfigReader& reader, const YamlNode& root, Config& config) {
  reader.expect_keys(root, "the config",
                     {"version", "extends", "policy", "credentials", "network", "sandbox", "audit",
                      "ca", "daemon", "hooks", "tenants", "kubernetes", "ceiling"});
  // The credential that signs is read differently.
  if (const auto* node = root.find("sandbox"); node != nullptr && node->find("sign") != nullptr)
    config.sandbox.sign = reader.text(*node->find("sign"));
  read_credentials(reader, root.find("credentials"), config);
  if (const auto* node = root.find("policy")) {
    config.policy = read_policy(reader, *node, config);
    config.presets = read_preset_names(reader, node->find("presets"));
    read_deny_lists(reader, node->find("deny_lists"), config);
  }
  if (const auto* node = root.find("network")) read_network(reader, *node, config);
  if (const auto* node = root.find("sandbox")) read_sandbox(reader, *node, config);
  read_daemon_sections(reader, root, config);
  read_ceilings(reader, root, config);
  if (const auto* node = root.find("kubernetes")) read_kubernetes(reader, *node, config);
  if (const auto* node = root.find("ca")) read_own_ca(reader, *node, config);
  if (const auto* node = root.find("audit")) read_audit(reader, *node, config);
}

Result<Config> with_flags_and_warnings(Config config, const PolicyFlags& flags) {
  config.digest.add(write_json(to_json(
      std::vector{flags.allow, flags.deny, flags.credentials, flags.presets, {flags.unlisted}})));
  if (auto applied = apply_policy_flags(flags, config); !applied) return pass(applied);
  if (const auto applied = apply_presets(config); !applied) {
    return fail("{}{}", config.path ? config.path->native() + ": " : "", applied.error().message);
  }
  for (auto& warning : policy_warnings(config.policy, enabled_scopes(config, config.policy))) {
    config.warnings.push_back(std::move(warning));
  }
  for (const auto& warning : ceiling_warnings(config.policy)) {
    config.warnings.push_back(warning.to_string());
  }
  for (const auto& name : config.secret_variables) {
    if (!environment_value(name).empty()) config.withheld.try_emplace(name);
  }
  return config;
}

Result<std::filesystem::path> profile_file(const std::string& name) {
  const auto directory = config_directory();
  if (directory.empty()) return fail("HOME is not set, so there are no profiles; give a path");
  auto file = directory / (name + (name.ends_with(".yaml") ? "" : ".yaml"));
  if (is_missing(file)) {
    return fail("there is no profile '{}'; create {}", printable(name), printable(file.native()));
  }
  return file;
}

// Empty if there is none to read.
Result<std::filesystem::path> chosen_config_file(const ConfigChoice& choice) {
  if (!choice.file.empty()) {
    if (!choice.profile.empty()) return fail("--config and --profile both name a file; give one");
    return choice.file;
  }
  const auto directory = config_directory();
  if (choice.profile.empty()) {
    auto file = directory / "config.yaml";
    if (directory.empty()) return std::filesystem::path();
    // A dangling link or an unreadable directory is not absence: its deny rules would go unnoticed.
    if (!is_missing(file)) return file;
    if (!is_missing(directory / "config.yml")) {
      return fail("{} is not read; rename it to config.yaml", (directory / "config.yml").native());
    }
    return std::filesystem::path();
  }
  if (choice.profile.contains('/')) return fail("--profile takes a name; use --config for a path");
  return profile_file(choice.profile);
}

// The owner's files may lie anywhere.
Result<LayerFile> open_own_layer(ConfigReader& reader, const YamlNode& entry,
                                 const FileReader& read) {
  auto path = names_profile(entry.text) ? profile_file(entry.text) : reader.path(entry);
  if (!path) return pass(path);
  auto text = read(*path);
  if (!text) return pass(text);
  auto file = ConfigFile::at(*path);
  if (file.short_name == reader.file_of(entry).short_name) file.short_name = file.name;
  const auto room = room_for_own_file(*text);
  return LayerFile{std::move(file), std::move(*text), room};
}

// `root` is the owner's, and `config` has what is known of it so far.
Result<Config> read_with_project(ConfigReader& reader, YamlNode root, Config config,
                                 const ProjectLayers& project, const PolicyFlags& flags) {
  ProjectJoin join(reader, project);
  join.lay_over(root);
  read_config_sections(reader, root, config);
  join.bind(config);
  if (auto sections = reader.finish(); !sections) return pass(sections);
  config.warnings = reader.warnings();
  config.digest.add(reader.digest().to_string());
  config.digest.add(root);
  // It may be the config itself, by `--config`.
  if (!project.notice.empty() && config.path != project.checkout / project_file_name) {
    config.project_notice = config.warnings.emplace_back(project.notice);
  }
  return with_flags_and_warnings(std::move(config), flags);
}

}  // namespace

std::string_view environment_value(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

std::filesystem::path config_directory() {
  const std::filesystem::path base = environment_value("XDG_CONFIG_HOME");
  if (base.is_absolute()) return base / "postern";
  const std::filesystem::path home = environment_value("HOME");
  if (home.is_absolute()) return home / ".config/postern";
  return {};
}

Result<Config> parse_config(std::string_view text, const std::filesystem::path& path,
                            const PolicyFlags& flags, const FileReader& read,
                            WithheldVariables withheld, const ProjectLayers& project) {
  auto reader = ConfigReader::for_file(path, read);
  auto layered =
      read_layers(reader, {ConfigFile::at(path), std::string(text), room_for_own_file(text)},
                  [&](const YamlNode& entry) { return open_own_layer(reader, entry, read); });
  Config config{.path = tidy_absolute_path(path),
                .extended = layered.extended,
                .trusted_files = layered.extended,
                .withheld = std::move(withheld)};
  return read_with_project(reader, std::move(layered.root), std::move(config), project, flags);
}

Result<Config> load_config(const ConfigChoice& choice) {
  auto file = chosen_config_file(choice);
  if (!file) return pass(file);
  auto project = choice.project ? choice.project() : ProjectLayers();
  if (!project) return pass(project);
  if (file->empty()) {
    auto reader = ConfigReader::for_document("the config");
    return read_with_project(reader, {}, {.withheld = choice.withheld}, *project, choice.flags);
  }
  auto text = read_file(*file);
  if (!text) return pass(text);
  return parse_config(
      *text, *file, choice.flags, [](const std::filesystem::path& path) { return read_file(path); },
      choice.withheld, *project);
}

}  // namespace postern
