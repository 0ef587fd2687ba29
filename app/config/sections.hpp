// The readers of the config's parts. Each is in the file of its name.
#pragma once

#include "app/config/config.hpp"
#include "app/config/reader.hpp"
#include "proxy/policy/rule_index.hpp"

namespace postern {

// rules.cpp
std::optional<Rule> read_rule(ConfigReader& reader, const YamlNode& node, RuleList list);
std::vector<Rule> read_rules(ConfigReader& reader, const YamlNode* node, RuleList list);
Result<Rule> parse_rule_for(RuleList list, std::string_view text, std::string_view source);

// action_scope.cpp. Takes the whole rule.
std::optional<ActionScope> read_action_scope(ConfigReader& reader, const YamlNode& rule,
                                             RuleList list);

// policy.cpp. The config's credentials must have been read.
PolicySettings read_policy(ConfigReader& reader, const YamlNode& node, const Config& config);
// Keeps other keys off the hosts of a credential that is not enabled.
void guard_hosts_of(const CredentialScope& scope, PolicySettings& policy);
// Fails if it is not defined, or if one that is enabled has its variable or file. One that is
// absent only guards its hosts.
Result<> enable_credential(const std::string& name, const Config& config, PolicySettings& policy);
Result<> apply_policy_flags(const PolicyFlags& flags, Config& config);

// budget.cpp
Result<std::uint64_t> parse_size(std::string_view text);
Budget read_budget(ConfigReader& reader, const YamlNode& node);

// certificates.cpp. The node names a PEM file, or holds its text.
std::string read_certificates(ConfigReader& reader, const YamlNode& node, Config& config);

// credentials.cpp
CredentialConfig read_credential(ConfigReader& reader, const YamlNode& node, Config& config);
void read_credentials(ConfigReader& reader, const YamlNode* node, Config& config);

// sources.cpp. Notes in `config` the files and variables that the source depends on.
SourceSettings read_source(ConfigReader& reader, const YamlNode& node, Config& config);

// audit.cpp
void read_audit(ConfigReader& reader, const YamlNode& node, Config& config);

// daemon.cpp. The config's credentials must have been read.
void read_daemon_sections(ConfigReader& reader, const YamlNode& root, Config& config);

// deny_lists.cpp. Adds them to the config's policy.
void read_deny_lists(ConfigReader& reader, const YamlNode* node, Config& config);

// kubernetes.cpp
void read_kubernetes(ConfigReader& reader, const YamlNode& node, Config& config);

// network.cpp
void read_network(ConfigReader& reader, const YamlNode& node, Config& config);

// parent_proxy.cpp
void read_parent_proxy(ConfigReader& reader, const YamlNode& node, Config& config);

// sandbox.cpp. The config's credentials must have been read.
void read_sandbox(ConfigReader& reader, const YamlNode& node, Config& config);

// Reads a credential's `ssh`, and checks its `user`.
HostKeySources read_host_key_sources(ConfigReader& reader, const YamlNode& credential,
                                     Config& config);

}  // namespace postern
