// The presets that are built in from configs/presets.
#pragma once

#include "app/config/config.hpp"
#include "app/config/reader.hpp"
#include "app/config/registries.hpp"

namespace postern {

// A preset as it is written. Listing these runs no program.
struct PresetFile {
  std::string_view name;
  std::string_view text;
};

// Where the user's clients send a preset's API requests.
struct PresetApi {
  Registry usual;
  Registry base;           // a gateway or a mirror, if the user's variable names one
  bool plaintext = false;  // the variable says http
  std::string url;         // the gateway's, as the sandbox gets it
};

// A preset as it is on this machine, with those that it includes.
struct Preset {
  std::string name;
  std::string_view text;
  std::string description;
  std::vector<Rule> allow;
  std::vector<Rule> only_with_token;  // of those: no guard can tell whose key they carry
  std::vector<Rule> deny;
  std::vector<YamlNode> credentials;  // as under `credentials:`, but `source` may list several
  std::string needs;                  // what to set, if it must not be used without a credential
  SandboxConfig sandbox;
  std::vector<std::filesystem::path> settings_files;  // where its hosts came from
  std::optional<PresetApi> api;
  std::vector<CredentialScope> guards;  // of its credentials, whether or not they have values
  std::string other_server;  // a variable which says that the user's token is for another service
  std::string ssh_host;      // whose SSH remotes git reaches by HTTPS, if there is a token
};

// By name.
std::vector<PresetFile> preset_files();
std::string description_of(const PresetFile& file);

// For `npm` and `apt` this asks that client, and fails if it is missing.
Result<Preset> load_preset(std::string_view name);
// The config's digest then covers its hosts, and no sandbox can write the files that gave them.
Result<Preset> load_preset_for(Config& config, std::string_view name);

// Fails, with the nearest name, unless there is such a preset.
Result<> check_preset_name(std::string_view name);
std::vector<std::string> read_preset_names(ConfigReader& reader, const YamlNode* node);

// Whether one of its credentials has a value, or is defined in the config.
bool has_key_for(const Preset& preset, const Config& config);

// Adds what `config.presets` names: rules, credentials and settings for the sandbox.
Result<> apply_presets(Config& config);
// Adds the rules and guards to a session's own policy, and enables the credentials that the config
// has.
Result<> apply_session_presets(const std::vector<std::string>& names, const Config& config,
                               PolicySettings& policy);

}  // namespace postern
