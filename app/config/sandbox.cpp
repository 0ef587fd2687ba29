
#include <algorithm>

#include "app/config/sections.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/environment.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern {
namespace {

// `NAME`, `NAME=VALUE`, or a map of names to values.
void read_sandbox_variables(ConfigReader& reader, const YamlNode& node, Config& config) {
  std::vector<std::string> entries;
  if (node.kind == YamlNode::Kind::map) {
    for (const auto& entry : node.children) {
      const bool is_scalar = entry.kind == YamlNode::Kind::scalar;
      entries.push_back(entry.key + "=" +
                        (is_scalar && entry.text.empty() ? "" : reader.text(entry)));
    }
  } else {
    entries.push_back(reader.text(node));
  }
  for (auto& entry : entries) {
    if (!is_variable_name(entry.substr(0, entry.find('=')))) {
      reader.error(node, "an entry of `env` must be NAME or NAME=VALUE, with no `$` or space");
    } else if (is_among(config.secret_variables, entry)) {
      reader.error(node,
                   "a credential's source reads {}, so the sandbox must not get it; remove it "
                   "here, and the credential's `env` gives a placeholder",
                   entry);
    }
    config.sandbox.env.push_back(std::move(entry));
  }
}

// One that can log in too is enabled by the policy alone: signing must not bring that with it.
void enable_signing_credential(ConfigReader& reader, const YamlNode& node, Config& config) {
  const std::string& name = config.sandbox.sign;
  const auto found = config.credentials.find(name);
  if (found == config.credentials.end()) {
    reader.error(node, "`sign` names the credential '{}', which `credentials` does not define",
                 printable(name, 80));
  } else if (found->second.scope.login != Login::ssh) {
    reader.error(node, "`sign` needs an SSH key; give '{}' the key `ssh`, or no `hosts`", name);
  } else if (!found->second.absence.empty()) {
    config.sandbox.sign.clear();
  } else if (found->second.scope.hosts.empty() && !is_among(config.policy.credentials, name)) {
    config.policy.credentials.push_back(name);
  }
}

// Each is a path, or `{path: PATH, optional: true}`.
std::vector<std::filesystem::path> read_granted_paths(ConfigReader& reader, const YamlNode* list,
                                                      Config& config) {
  std::vector<std::filesystem::path> paths;
  for (const auto* item : ConfigReader::items(list)) {
    const YamlNode* written = item;
    bool is_optional = false;
    if (item->kind == YamlNode::Kind::map) {
      reader.expect_keys(*item, "a path", {"path", "optional"});
      written = reader.required(*item, "path", "~/datasets");
      if (const auto* optional = item->find("optional")) is_optional = reader.boolean(*optional);
    }
    if (written == nullptr) continue;
    auto path = reader.path(*written);
    if (!view::present(path)) {
      if (is_optional) continue;
      if (!config.missing_path) {
        config.missing_path = Error{fmt::format(
            "{}:{}: `{}` names {}, which does not exist; create it, or write {{path: PATH, "
            "optional: true}}",
            reader.file_of(*written).name, written->line, list->key, view::shown(path))};
      }
    }
    paths.push_back(std::move(path));
  }
  return paths;
}

}  // namespace

void read_sandbox(ConfigReader& reader, const YamlNode& node, Config& config) {
  reader.expect_keys(
      node, "`sandbox`",
      {"read", "write", "devices", "hide", "reveal", "env", "sign", "publish", "host_ports"});
  if (const auto* sign = node.find("sign")) enable_signing_credential(reader, *sign, config);
  SandboxConfig& sandbox = config.sandbox;
  sandbox.read = read_granted_paths(reader, node.find("read"), config);
  sandbox.write = read_granted_paths(reader, node.find("write"), config);
  read_ports(reader, node, sandbox.ports);
  sandbox.devices = read_granted_paths(reader, node.find("devices"), config);
  if (!std::ranges::all_of(sandbox.devices,
                           [](const auto& path) { return path.native().starts_with("/dev/"); })) {
    reader.error(*node.find("devices"), "`devices` takes paths in /dev, such as /dev/kvm");
  }
  sandbox.hide = reader.texts(node.find("hide"));
  sandbox.reveal = reader.texts(node.find("reveal"));
  for (const auto* item : ConfigReader::items(node.find("env"))) {
    read_sandbox_variables(reader, *item, config);
  }
}

}  // namespace postern
