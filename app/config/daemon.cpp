// The sections `daemon`, `hooks` and `tenants`.
#include "app/config/sections.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/net/http/http_client.hpp"

namespace postern {
namespace {

void read_shared_control_socket(ConfigReader& reader, const YamlNode& node, DaemonConfig& daemon) {
  reader.expect_keys(node, "`control`", {"socket", "group"});
  if (const auto* socket = reader.required(node, "socket", "/run/postern/control.sock")) {
    daemon.control_socket = reader.path(*socket);
  }
  if (const auto* group = node.find("group")) daemon.control_group = reader.text(*group);
}

std::optional<std::uint64_t> read_memory_limit(ConfigReader& reader, const YamlNode* node,
                                               std::uint64_t least) {
  if (node == nullptr) return std::nullopt;
  const auto bytes = reader.take(*node, parse_size(reader.text(*node)));
  if (bytes.value_or(least) < least) {
    reader.error(*node, "that is too small; give at least {}MiB", least >> 20U);
  }
  return bytes;
}

void read_daemon_section(ConfigReader& reader, const YamlNode& node, Config& config) {
  reader.expect_keys(node, "`daemon`",
                     {"control", "metrics", "drain_timeout", "sealing_key", "workers",
                      "session_memory", "memory"});
  DaemonConfig& daemon = config.daemon;
  if (const auto* control = node.find("control")) {
    read_shared_control_socket(reader, *control, daemon);
    if (daemon.control_socket) config.secret_files.push_back(*daemon.control_socket);
  }
  if (const auto* metrics = node.find("metrics")) {
    const auto text = reader.text(*metrics);
    daemon.metrics =
        reader.take(*metrics, Endpoint::parse(text.contains(':') ? text : "127.0.0.1:" + text));
  }
  reader.read_into(daemon.drain_timeout, node.find("drain_timeout"), parse_duration);
  if (const auto* workers = node.find("workers")) {
    daemon.workers = parse_integer<std::size_t>(reader.text(*workers));
    if (!daemon.workers || *daemon.workers == 0 || *daemon.workers > max_workers) {
      reader.error(*workers,
                   "`workers` is a number from 1 to {}; leave it out for one on each core",
                   max_workers);
    }
  }
  daemon.session_memory = read_memory_limit(reader, node.find("session_memory"), 4U << 20U);
  daemon.memory = read_memory_limit(reader, node.find("memory"), limits::least_daemon_memory);
  if (const auto* key = node.find("sealing_key")) {
    daemon.sealing_key = reader.path(*key);
    config.secret_files.push_back(*daemon.sealing_key);
  }
}

// As a `command` source reads it, so that no sandbox can change what it runs.
std::vector<std::string> read_hook_command(ConfigReader& reader, const YamlNode& node,
                                           Config& config) {
  if (ConfigReader::items(&node).empty() || node.text.contains(' ')) {
    reader.error(node, "`command` is not given to a shell; write a list, such as [./hook, --flag]");
    return {};
  }
  YamlNode source{.kind = YamlNode::Kind::map, .line = node.line, .file = node.file};
  source.children = {{.kind = YamlNode::Kind::scalar, .key = "type", .text = "command"}, node};
  source.children.back().key = "argv";
  return read_source(reader, source, config).lists["argv"];
}

std::optional<HookConfig> read_hook(ConfigReader& reader, const YamlNode* node, Config& config) {
  if (node == nullptr) return std::nullopt;
  reader.expect_keys(*node, "a hook", {"command", "url", "token_file", "timeout"});
  const auto* command = node->find("command");
  const auto* url = node->find("url");
  if ((command == nullptr) == (url == nullptr)) {
    reader.error(*node, "a hook has either a `command` or a `url`");
    return std::nullopt;
  }
  HookConfig hook;
  if (command != nullptr) hook.command = read_hook_command(reader, *command, config);
  if (url != nullptr) {
    hook.url = reader.text(*url);
    const auto parsed = reader.take(*url, HttpUrl::parse(hook.url));
    if (parsed && !parsed->tls && !parsed->is_loopback()) {
      reader.error(*url, "anybody on the way could answer for this hook; use https");
    }
  }
  if (const auto* file = node->find("token_file")) {
    if (url == nullptr) reader.error(*file, "`token_file` goes with `url`");
    hook.token_file = reader.path(*file);
    config.secret_files.push_back(*hook.token_file);
  }
  reader.read_into(hook.timeout, node->find("timeout"), parse_duration);
  return hook;
}

void read_tenants_section(ConfigReader& reader, const YamlNode* node, Config& config) {
  for (const auto* tenant : reader.entries(node, "{acme: {credentials: [llm]}}")) {
    reader.expect_keys(*tenant, "a tenant", {"credentials", "ceiling"});
    // On Kubernetes this entry admits every namespace, which a ceiling must not do.
    if (tenant->key == "*" && tenant->children.size() == 1 && tenant->find("ceiling") != nullptr) {
      continue;
    }
    auto& shared = config.shared_credentials[tenant->key];
    for (const auto* item : ConfigReader::items(tenant->find("credentials"))) {
      shared.push_back(reader.text(*item));
      if (!config.credentials.contains(shared.back())) {
        reader.error(*item,
                     "there is no credential '{}'; define it under the top-level `credentials:`",
                     printable(shared.back(), 80));
      }
    }
  }
}

}  // namespace

void read_daemon_sections(ConfigReader& reader, const YamlNode& root, Config& config) {
  if (const auto* node = root.find("daemon")) read_daemon_section(reader, *node, config);
  if (const auto* node = root.find("hooks")) {
    reader.expect_keys(*node, "`hooks`", {"approver", "evasion"});
    config.approver_hook = read_hook(reader, node->find("approver"), config);
    config.evasion_hook = read_hook(reader, node->find("evasion"), config);
  }
  read_tenants_section(reader, root.find("tenants"), config);
}

bool is_shared_with(const Config& config, const std::string& credential,
                    const std::string& tenant) {
  const auto lists = [&](const std::string& key) {
    const auto shared = config.shared_credentials.find(key);
    return shared != config.shared_credentials.end() && is_among(shared->second, credential);
  };
  return tenant.empty() || lists(tenant) || lists("*");
}

}  // namespace postern
