#include "app/config/presets.hpp"

#include <algorithm>
#include <tuple>

#include "app/config/agents/setup_reader.hpp"
#include "app/config/agents/ssh_remotes.hpp"
#include "app/config/sections.hpp"
#include "broker/sources/json_field.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/warnings.hpp"

namespace postern {
namespace {

ConfigReader reader_of_preset(std::string_view name) {
  return ConfigReader::for_document(fmt::format("{}{}", preset_source_prefix, name));
}

template <class T>
void add_missing(std::vector<T>& list, const std::vector<T>& more) {
  for (const T& item : more) add_once(list, item);
}

// The rules under `registries` or `api`, which have no host, for one place.
std::vector<Rule> rules_at_registry(ConfigReader& reader, const YamlNode* node, RuleList list,
                                    const Registry& registry) {
  std::vector<Rule> rules;
  for (const auto* item : ConfigReader::items(node)) {
    YamlNode placed = *item;
    placed.children.push_back(
        {.kind = YamlNode::Kind::scalar, .line = item->line, .key = "host", .text = registry.host});
    auto rule = read_rule(reader, placed, list);
    if (!rule) continue;
    if (rule->paths.empty() && !registry.path.empty()) rule->paths = {"/**"};
    for (auto& path : rule->paths) path.insert(0, registry.path);
    rules.push_back(std::move(*rule));
  }
  return rules;
}

Result<> read_preset_registries(ConfigReader& reader, const YamlNode& node, Preset& preset) {
  reader.expect_keys(node, "`registries`", {"client", "allow", "deny"});
  const auto* client = reader.required(node, "client", "npm");
  if (client == nullptr) return reader.finish();
  auto settings = reader.choice(*client, {"npm", "apt"}) == 0 ? npm_settings() : apt_settings();
  if (!settings) return fail("preset {}: {}", preset.name, settings.error().message);
  for (const Registry& registry : settings->registries) {
    add_missing(preset.allow,
                rules_at_registry(reader, node.find("allow"), RuleList::allow, registry));
    add_missing(preset.deny,
                rules_at_registry(reader, node.find("deny"), RuleList::deny, registry));
  }
  add_missing(preset.settings_files, settings->files);
  add_missing(preset.sandbox.files, settings->for_sandbox);
  return {};
}

Result<> locate_preset_api(ConfigReader& reader, const YamlNode& node, Preset& preset) {
  const auto* url = reader.required(node, "url", "https://api.example.com");
  const auto* names = reader.required(node, "variable", "EXAMPLE_BASE_URL");
  if (reader.failed()) return reader.finish();
  const auto usual = reader.take(*url, parse_base_url(url->text));
  if (!usual) return reader.finish();
  preset.api = {*usual, *usual};
  const auto variables = ConfigReader::items(names);
  const auto set = std::ranges::find_if(
      variables, [](const auto* name) { return !trim(environment_value(name->text)).empty(); });
  if (set == variables.end()) return {};
  const YamlNode* variable = *set;
  std::string chosen(trim(environment_value(variable->text)));
  // A run's host port leads to the host's loopback by its address.
  constexpr std::string_view by_name = "http://localhost:";
  if (chosen.starts_with(by_name)) chosen.replace(0, by_name.size(), "http://127.0.0.1:");
  const auto base = parse_base_url(chosen);
  if (!base) {
    return fail("preset {}: {} {}; mend or unset it", preset.name, variable->text,
                base.error().message);
  }
  if (*base == *usual) return {};
  preset.api = {*usual, *base, chosen.starts_with("http:"), chosen};
  for (const auto* name : variables) {
    preset.sandbox.env.push_back(fmt::format("{}={}", name->text, chosen));
  }
  return {};
}

// A preset that includes another may add rules to that one's API.
Result<> read_preset_api(ConfigReader& reader, const YamlNode& node, Preset& preset) {
  reader.expect_keys(node, "`api`", {"url", "variable", "allow", "deny"});
  if (!preset.api) {
    if (auto located = locate_preset_api(reader, node, preset); !located) return located;
  }
  const auto& [usual, base, plaintext, url] = preset.api.value();
  add_missing(preset.allow, rules_at_registry(reader, node.find("allow"), RuleList::allow, base));
  for (const Registry& place : {usual, base}) {
    add_missing(preset.deny, rules_at_registry(reader, node.find("deny"), RuleList::deny, place));
  }
  return {};
}

// A key for the API goes to the user's gateway, if there is one, and then nowhere else.
void bind_to_api(const Preset& preset, CredentialScope& scope) {
  if (!preset.api || preset.api->base == preset.api->usual) return;
  const Registry& base = preset.api->base;
  Rule first = scope.hosts.front();
  if (first.host.to_string() != preset.api->usual.host) return;
  first.host = HostPattern::parse(base.host).value();
  if (!base.path.empty()) first.paths = {base.path + "/**"};
  scope.hosts = {std::move(first)};
  scope.plaintext = preset.api->plaintext;
}

CredentialConfig read_preset_credential(ConfigReader& reader, YamlNode node, const YamlNode& source,
                                        Config& config) {
  *std::ranges::find(node.children, "source", &YamlNode::key) = source;
  return read_credential(reader, node, config);
}

void add_preset_credential(ConfigReader& reader, const YamlNode& node, Preset& preset) {
  Config unused;
  // Only its scope matters here, and a file's path could not be read without a home.
  YamlNode source = reader.parse("{type: env, name: UNUSED}");
  source.key = "source";
  CredentialScope guard = read_preset_credential(reader, node, source, unused).scope;
  if (reader.failed()) return;
  CredentialScope bound = guard;
  bind_to_api(preset, bound);
  add_missing(guard.hosts, bound.hosts);
  preset.guards.push_back(std::move(guard));
  preset.credentials.push_back(node);
}

void read_preset_servers(ConfigReader& reader, const YamlNode* node, Preset& preset) {
  for (const auto* entry : reader.entries(node, "EXAMPLE_HOST: example.com")) {
    auto value = trim(environment_value(entry->key));
    if (value.starts_with("https://")) value.remove_prefix(value.find("//") + 2);
    if (value.ends_with('/')) value.remove_suffix(1);
    if (!value.empty() && !equals_ignoring_case(value, reader.text(*entry))) {
      preset.other_server = entry->key;
    }
  }
}

Result<> read_preset_into(std::string_view name, Preset& preset) {
  if (auto known = check_preset_name(name); !known) return known;
  const auto files = preset_files();
  const PresetFile& file = *std::ranges::find(files, name, &PresetFile::name);
  auto reader = reader_of_preset(name);
  const YamlNode root = reader.parse(file.text);
  reader.expect_keys(root, "a preset",
                     {"description", "needs", "presets", "allow", "deny", "registries", "api",
                      "servers", "allow_with_token", "credentials", "env", "commands", "setup",
                      "ssh_through_https", "deny_unreported"});
  for (const auto& included : read_preset_names(reader, root.find("presets"))) {
    if (auto read = read_preset_into(included, preset); !read) return read;
  }
  preset.text = file.text;
  preset.description = description_of(file);
  if (const auto* needs = root.find("needs")) preset.needs = reader.text(*needs);
  if (const auto* api = root.find("api")) {
    if (auto read = read_preset_api(reader, *api, preset); !read) return read;
  }
  read_preset_servers(reader, root.find("servers"), preset);
  add_missing(preset.allow, read_rules(reader, root.find("allow"), RuleList::allow));
  const auto with_token = read_rules(reader, root.find("allow_with_token"), RuleList::allow);
  add_missing(preset.allow, with_token);
  add_missing(preset.only_with_token, with_token);
  add_missing(preset.deny, read_rules(reader, root.find("deny"), RuleList::deny));
  const auto unreported = read_rules(reader, root.find("deny_unreported"), RuleList::deny);
  add_missing(preset.deny, unreported);
  add_missing(preset.sandbox.unreported, unreported);
  if (const auto* registries = root.find("registries")) {
    if (auto read = read_preset_registries(reader, *registries, preset); !read) return read;
  }
  for (const auto* entry : reader.entries(root.find("credentials"), "llm: {hosts: ...}")) {
    add_preset_credential(reader, *entry, preset);
  }
  for (const auto* entry : reader.entries(root.find("env"), "NAME: value")) {
    preset.sandbox.env.push_back(entry->key + "=" + reader.text(*entry));
  }
  if (const auto* setup = root.find("setup")) {
    preset.sandbox.setups.push_back(read_agent_setup(reader, *setup, preset));
  }
  if (const auto* host = root.find("ssh_through_https")) preset.ssh_host = reader.text(*host);
  return reader.finish();
}

bool source_has_value(const YamlNode& node, const WithheldVariables& withheld) {
  auto reader = reader_of_preset("");
  Config unused;
  const auto source = read_source(reader, node, unused);
  if (reader.failed()) return false;
  if (source.type == "env") {
    const std::string& name = source.values.at("name");
    return withheld.contains(name) || !environment_value(name).empty();
  }
  auto text = read_file(source.values.at("path"));
  if (!text) return false;
  const bool found = json_field(*text, source.values.at("pointer")).has_value();
  wipe(*text);
  return found;
}

// In the template of a placeholder's file, `{/pointer}` stands for that string of the source's JSON
// file. It is for what a login file holds besides secrets, such as an account's id.
Result<> fill_from_login_file(CredentialConfig& credential) {
  if (!credential.file || credential.source.type != "file") return {};
  std::string& text = credential.file->text_template;
  const std::string& path = credential.source.values.at("path");
  for (auto at = text.find("{/"); at != std::string::npos; at = text.find("{/", at)) {
    const auto length = text.find('}', at) + 1 - at;
    auto login = read_file(path);
    if (!login) return pass(login);
    const auto value = json_field(*login, text.substr(at + 1, length - 2));
    wipe(*login);
    if (!value) return fail("cannot use {}: {}; log in again", path, value.error().message);
    text.replace(at, length, percent_encode(value->reveal()));
  }
  return {};
}

// Defines the credential with that source and enables it, unless one that is enabled already fills
// its variable or file.
Result<> define_preset_credential(const Preset& preset, const YamlNode& node,
                                  const YamlNode& source, Config& config) {
  const std::string& name = node.key;
  auto reader = reader_of_preset(preset.name);
  auto credential = read_preset_credential(reader, node, source, config);
  if (auto read = reader.finish(); !read) return read;
  bind_to_api(preset, credential.scope);
  config.credentials.emplace(name, std::move(credential));
  if (enable_credential(name, config, config.policy)) {
    return fill_from_login_file(config.credentials.at(name));
  }
  config.credentials.erase(name);
  return {};
}

void add_preset_rules(const Preset& preset, PolicySettings& policy) {
  add_missing(policy.allow, preset.allow);
  add_missing(policy.deny, preset.deny);
  for (const CredentialScope& guard : preset.guards) guard_hosts_of(guard, policy);
}

// Whether some credential is for a host of the preset.
bool has_credential_for(const Preset& preset, const Config& config, const PolicySettings& policy) {
  return std::ranges::any_of(enabled_scopes(config, policy), [&](const CredentialScope& scope) {
    const auto host = [](const Rule& rule) { return rule.host.host; };
    return std::ranges::find_first_of(scope.hosts, preset.allow, {}, host, host) !=
           scope.hosts.end();
  });
}

bool has_token_for(const Preset& preset, const Config& config, const PolicySettings& policy) {
  const auto is_enabled = [&policy](const YamlNode& credential) {
    return is_among(policy.credentials, credential.key);
  };
  return std::ranges::any_of(preset.credentials, is_enabled) ||
         has_credential_for(preset, config, policy);
}

void drop_what_needs_a_token(const Preset& preset, const Config& config, PolicySettings& policy) {
  if (has_token_for(preset, config, policy)) return;
  for (const Rule& rule : preset.only_with_token) std::erase(policy.allow, rule);
}

// Gives whether the config has a credential of that name.
bool enable_if_defined(const std::string& name, const Config& config, PolicySettings& policy) {
  if (!config.credentials.contains(name)) return false;
  // This fails only if another credential has taken its place.
  std::ignore = enable_credential(name, config, policy);
  return true;
}

Result<> add_preset_credentials(const Preset& preset, Config& config) {
  for (const YamlNode& node : preset.credentials) {
    if (enable_if_defined(node.key, config, config.policy)) continue;
    const auto sources = sources_of(node, preset);
    const auto usable = std::ranges::find_if(sources, [&config](const YamlNode& source) {
      return source_has_value(source, config.withheld);
    });
    if (usable == sources.end()) continue;
    if (!preset.other_server.empty()) {
      add_missing(config.warnings,
                  {fmt::format("{} names another server, so your token may be that one's and is "
                               "not used; if it is for "
                               "this service, unset the variable or define the credential '{}'",
                               preset.other_server, node.key)});
      continue;
    }
    if (auto done = define_preset_credential(preset, node, *usable, config); !done) return done;
  }
  return {};
}

// A source with no value lets `check` and `explain` work, and keeps a session from starting.
Result<> demand_preset_credential(const Preset& preset, Config& config) {
  if (preset.needs.empty() || has_credential_for(preset, config, config.policy)) return {};
  config.warnings.push_back(fmt::format("preset {} needs {}", preset.name, preset.needs));
  const YamlNode& node = preset.credentials.front();
  if (config.credentials.contains(node.key)) {
    return fail(
        "preset {} has no key: the credential '{}' is for none of its hosts, or another has its "
        "variable; `postern preset show {}` lists the hosts",
        preset.name, node.key, preset.name);
  }
  return define_preset_credential(preset, node, *ConfigReader::items(node.find("source")).front(),
                                  config);
}

// With what it includes, and the mirrors that it has found.
void add_to_digest(const Preset& preset, ConfigDigest& digest) {
  std::string text(preset.text);
  for (const Rule& rule : preset.allow) append_all(text, {"\nallow ", describe(rule)});
  for (const Rule& rule : preset.deny) append_all(text, {"\ndeny ", describe(rule)});
  digest.add(text);
  for (const YamlNode& credential : preset.credentials) digest.add(credential);
}

}  // namespace

std::vector<PresetFile> preset_files() {
  std::vector<PresetFile> files{
#include "built_in_presets.inc"
  };
  std::ranges::sort(files, {}, &PresetFile::name);
  return files;
}

std::string description_of(const PresetFile& file) {
  const YamlNode root = reader_of_preset(file.name).parse(file.text);
  const auto* description = root.find("description");
  return description != nullptr ? description->text : "";
}

Result<> check_preset_name(std::string_view name) {
  Words names;
  for (const auto& file : preset_files()) names.push_back(file.name);
  if (is_among(names, name)) return {};
  return fail("there is no preset '{}'; {}", printable(name, 80),
              name.contains(',') ? "name one at a time" : advise_word(name, names));
}

std::vector<std::string> read_preset_names(ConfigReader& reader, const YamlNode* node) {
  std::vector<std::string> names;
  for (const auto* item : ConfigReader::items(node)) {
    names.push_back(reader.text(*item));
    if (const auto known = check_preset_name(names.back()); !known) {
      reader.error_at(*item, known.error().message);
    }
  }
  if (reader.failed()) names.clear();
  return names;
}

Result<Preset> load_preset(std::string_view name) {
  Preset preset{.name = std::string(name)};
  if (auto read = read_preset_into(name, preset); !read) return pass(read);
  return preset;
}

Result<Preset> load_preset_for(Config& config, std::string_view name) {
  auto preset = load_preset(name);
  if (!preset) return preset;
  add_to_digest(*preset, config.digest);
  add_missing(config.trusted_files, preset->settings_files);
  return preset;
}

bool has_key_for(const Preset& preset, const Config& config) {
  const auto has_value = [&config](const YamlNode& source) {
    return source_has_value(source, config.withheld);
  };
  return std::ranges::any_of(preset.credentials, [&](const YamlNode& node) {
    return config.credentials.contains(node.key) ||
           std::ranges::any_of(sources_of(node, preset), has_value);
  });
}

Result<> apply_presets(Config& config) {
  std::vector<std::string> names;
  add_missing(names, config.presets);
  config.presets = names;
  std::vector<Preset> presets;
  for (const auto& name : names) {
    auto preset = load_preset_for(config, name);
    if (!preset) return pass(preset);
    add_preset_rules(*preset, config.policy);
    add_missing(config.sandbox.files, preset->sandbox.files);
    std::ranges::copy(preset->sandbox.setups, std::back_inserter(config.sandbox.setups));
    add_missing(config.sandbox.unreported, preset->sandbox.unreported);
    add_missing(config.sandbox.preset_env, preset->sandbox.env);
    if (auto added = add_preset_credentials(*preset, config); !added) return added;
    presets.push_back(std::move(*preset));
  }
  for (const Preset& preset : presets) {
    if (auto demanded = demand_preset_credential(preset, config); !demanded) return demanded;
    drop_what_needs_a_token(preset, config, config.policy);
    if (!preset.ssh_host.empty() && has_token_for(preset, config, config.policy)) {
      send_ssh_remotes_through_https(preset.ssh_host, config);
    }
  }
  return {};
}

Result<> apply_session_presets(const std::vector<std::string>& names, const Config& config,
                               PolicySettings& policy) {
  for (const auto& name : names) {
    auto preset = load_preset(name);
    if (!preset) return pass(preset);
    add_preset_rules(*preset, policy);
    for (const YamlNode& node : preset->credentials) enable_if_defined(node.key, config, policy);
    drop_what_needs_a_token(*preset, config, policy);
    // A stored policy is read with only the names of its credentials, and was checked when it came.
    const bool is_stored = std::ranges::any_of(policy.credentials, [&config](const auto& enabled) {
      return config.credentials.at(enabled).source.type.empty();
    });
    if (!preset->needs.empty() && !is_stored && !has_credential_for(*preset, config, policy)) {
      return fail(
          "preset {0} needs a credential, and a session's policy cannot define one; start the "
          "daemon with --preset {0}, or define the credential '{1}' in its config",
          name, preset->credentials.front().key);
    }
  }
  return {};
}

}  // namespace postern
