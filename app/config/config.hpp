// The config, as read and checked. All paths are absolute.
#pragma once

#include <filesystem>
#include <functional>

#include "app/config/digest.hpp"
#include "app/config/layers/project_layers.hpp"
#include "app/config/ports.hpp"
#include "app/config/reader.hpp"
#include "proxy/audit/settings.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/ipc/source_settings.hpp"
#include "proxy/policy/settings.hpp"
#include "sandbox-glue/agent/setup.hpp"

namespace postern {

// A file of the sandbox that holds a placeholder, for tools that read their key from one.
struct PlaceholderFile {
  std::string path;           // absolute, or starting with `~/` for the sandbox's home
  std::string text_template;  // each `{}` becomes the placeholder
};

// Where the keys of a credential's SSH origins are on record.
struct HostKeySources {
  bool usual_files = false;  // the user's known_hosts and the system's
  std::vector<std::filesystem::path> files;
  std::string lines;
};
// Whether or not they exist.
std::vector<std::filesystem::path> usual_known_hosts();

struct CredentialConfig {
  CredentialScope scope;
  std::vector<std::string> env;  // the variables that hold the placeholder inside
  std::optional<PlaceholderFile> file;
  std::string placeholder_prefix;
  std::string placeholder_suffix;
  SourceSettings source;
  HostKeySources host_keys;
  std::optional<std::chrono::milliseconds> ttl;
  std::optional<std::uint64_t> max_uses;
  bool signs = false;   // `sandbox.sign` names it
  std::string absence;  // why an `optional` one has no value; empty if it has
};

// What a preset puts into the home of a sandbox.
struct HomeFile {
  std::string name;  // relative to the home
  std::string content;

  bool operator==(const HomeFile&) const = default;
};

struct SandboxConfig {
  std::vector<std::filesystem::path> read;
  std::vector<std::filesystem::path> write;
  std::vector<std::filesystem::path> devices;
  std::vector<std::string> hide;        // globs
  std::vector<std::string> reveal;      // names of variables, and paths
  std::vector<std::string> env;         // NAME or NAME=VALUE
  std::vector<std::string> preset_env;  // likewise; `env` overrides it
  std::vector<HomeFile> files;          // read-only
  std::string sign;                     // a credential, or empty
  SandboxPorts ports;
  std::vector<view::AgentSetup> setups;
  std::vector<Rule> unreported;  // deny rules for what an agent tries at every start
  std::string agent_notice;      // whether the command has implied its preset
};

struct CaConfig {
  std::filesystem::path certificate;
  std::filesystem::path key;
};

inline constexpr std::size_t max_workers = 256;

struct DaemonConfig {
  std::optional<std::filesystem::path> control_socket;  // besides that in the state directory
  std::string control_group;                            // may use that socket
  std::optional<Endpoint> metrics;
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(10);
  std::optional<std::filesystem::path> sealing_key;
  std::optional<std::size_t> workers;  // none: one for each core
  std::optional<std::uint64_t> session_memory;
  std::optional<std::uint64_t> memory;  // none: by the machine and the cgroup

  bool operator==(const DaemonConfig&) const = default;
};

struct KubernetesConfig {
  Endpoint listen;
  std::string proxy_url;  // how pods reach that listener
  std::string node;       // these two are in the environment if they are empty
  std::string server;
  std::filesystem::path token_file = "/var/run/secrets/kubernetes.io/serviceaccount/token";
  std::filesystem::path ca_file = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";
  bool require_uid = true;
  std::chrono::milliseconds pod_wait = std::chrono::seconds(5);
  std::chrono::milliseconds reuse_delay = std::chrono::seconds(10);
  std::chrono::milliseconds outage_grace = std::chrono::minutes(5);

  bool operator==(const KubernetesConfig&) const = default;
};

// A program to run or a URL to post to.
struct HookConfig {
  std::vector<std::string> command;
  std::string url;
  std::optional<std::filesystem::path> token_file;
  std::chrono::milliseconds timeout = std::chrono::seconds(30);
};

// Where the audit log is shipped.
struct OtlpConfig {
  std::string endpoint;                           // the whole URL
  std::map<std::string, SourceSettings> headers;  // of the type `env`, `file` or `text`
};

enum class ConfigAuthor {
  owner,
  session,  // its policy may narrow the credentials that it names
  tenant,   // its sources hold their values, and use nothing of this host's
};

// The secret variables that had a value, which a daemon takes out of its environment as it starts.
// Only the values that the config holds anyway are kept; the broker has the others.
using WithheldVariables = std::map<std::string, Secret>;

// Copies share the table, since each session's policy is read against a copy of the config.
class TenantCeilings {
 public:
  // By the file that has them, and then by tenant or `*`.
  using Table = std::map<std::uint16_t, std::map<std::string, Ceiling>>;

  TenantCeilings() = default;
  explicit TenantCeilings(Table table) : table_(std::make_shared<const Table>(std::move(table))) {}

  Table::const_iterator begin() const { return table_->begin(); }
  Table::const_iterator end() const { return table_->end(); }

 private:
  std::shared_ptr<const Table> table_ = std::make_shared<const Table>();
};

struct Config {
  std::optional<std::filesystem::path> path;          // none if there is no file
  std::vector<std::filesystem::path> extended;        // the files beneath it, the lowest first
  std::optional<std::filesystem::path> project_file;  // a trusted `.postern.yaml` that has joined
  std::string project_notice;                         // why one has not; it is among `warnings`
  // What versions that are not in force had allowed or given a credential for. If that kept a
  // preset from being implied, it still does.
  std::vector<Rule> lapsed_rules;
  std::vector<std::string> lapsed_presets;
  // The first path of `sandbox` that is not there. Only `run` needs them.
  std::optional<Error> missing_path;
  PolicySettings policy;
  std::vector<std::filesystem::path> deny_lists;  // their hosts are in `policy`
  std::vector<std::string> presets;               // their rules and credentials are in `policy`
  std::map<std::string, CredentialConfig> credentials;
  NetworkSettings network;
  bool names_parent_proxy = false;  // even if as `none`
  SandboxConfig sandbox;
  std::optional<CaConfig> ca;  // `serve` uses this in place of its own
  std::optional<std::filesystem::path> audit_directory;
  AuditSettings audit;
  std::optional<OtlpConfig> otlp;
  DaemonConfig daemon;
  std::optional<KubernetesConfig> kubernetes;
  std::optional<HookConfig> approver_hook;
  std::optional<HookConfig> evasion_hook;
  std::map<std::string, std::vector<std::string>> shared_credentials;  // by tenant, or `*`
  TenantCeilings tenant_ceilings;  // the operator's own are in `policy`

  // What no sandbox may read: files that sources read, and the CA's key.
  std::vector<std::filesystem::path> secret_files;
  // What no sandbox may change: `ca_file`, known_hosts, the CA's certificate, and what `command`
  // sources run.
  std::vector<std::filesystem::path> trusted_files;
  std::vector<std::filesystem::path> trusted_if_present;  // the same, for defaults
  // The variables that sources read.
  std::vector<std::string> secret_variables;
  WithheldVariables withheld;
  std::vector<std::string> warnings;
  ConfigDigest digest;
  std::vector<std::string> needs_restart;     // after a reload, the keys that have their old values
  ConfigAuthor author = ConfigAuthor::owner;  // of the text that is being read
};

// What flags add to the config's policy.
struct PolicyFlags {
  std::vector<std::string> allow;
  std::vector<std::string> deny;
  std::vector<std::string> credentials;
  std::string unlisted;  // empty: as the config says
  std::vector<std::string> presets;
  std::string program;              // of `run`, which may imply a preset
  std::vector<std::string> shared;  // what its `--env`, `--read` and `--write` name
};

struct ConfigChoice {
  std::string file;     // `--config`
  std::string profile;  // `--profile`
  PolicyFlags flags;
  WithheldVariables withheld;  // for a reload, those of the config in use
  // Unset for commands that are not about the working directory.
  std::function<Result<ProjectLayers>()> project;
};

// Reads the chosen file, else the default one if it exists, with what it extends and then the
// project's. An error names file, line, cause and fix.
Result<Config> load_config(const ConfigChoice& choice);

// What `load_config` does with the text of the file at `path`. `read` gets the files that it names.
Result<Config> parse_config(std::string_view text, const std::filesystem::path& path,
                            const PolicyFlags& flags, const FileReader& read,
                            WithheldVariables withheld = {}, const ProjectLayers& project = {});

// A session's own policy: what stands under `policy:`, as YAML or JSON. The result includes the
// config's `deny` and `ask` rules, which bind every session. It may name only the config's
// credentials, and open only addresses within `network.grantable`.
Result<PolicySettings> parse_policy(std::string_view text, std::string_view source,
                                    const Config& config);

// Gives `own` the stricter of the two in each part of the budget, and in `on_evasion`.
void bind_limits(PolicySettings& own, const PolicySettings& binding);

// Whether that tenant's sessions may name this credential of the config. With no tenant, they may.
bool is_shared_with(const Config& config, const std::string& credential, const std::string& tenant);

// Fails if this allow rule opens a non-public address outside `network.grantable`.
Result<> check_grantable(const Rule& rule, const NetworkSettings& network);

// The scopes of the credentials that `policy` names, as `Policy` takes them.
std::vector<CredentialScope> enabled_scopes(const Config& config, const PolicySettings& policy);

// Empty if it is not set.
std::string_view environment_value(const std::string& name);

// `500ms`, `90s`, `2m`, `1h30m`, `7d`.
Result<std::chrono::milliseconds> parse_duration(std::string_view text);

// Takes the parent proxy from `https_proxy` and its kin, unless the config has spoken.
Result<> adopt_proxy_variables(Config& config);

// `$XDG_CONFIG_HOME/postern`, whether or not it exists. Empty if that and HOME are unset.
std::filesystem::path config_directory();

// A rule as `--allow` takes it: `example.com`, or `{host: example.com, methods: [GET]}`.
Result<Rule> parse_rule(std::string_view text, std::string_view source);

}  // namespace postern
