// A credential's `source`. Types that name nothing on this machine are read by their schema.
#include <unistd.h>

#include <cstdlib>

#include "app/config/sections.hpp"
#include "broker/source_schema.hpp"
#include "proxy/core/json.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/process.hpp"

namespace postern {
namespace {

SourceSettings read_env_source(ConfigReader& reader, const YamlNode& node, Config& config) {
  reader.expect_keys(node, "an env source", {"type", "name"});
  const auto* name = reader.required(node, "name", "API_KEY");
  if (name == nullptr) return {};
  config.secret_variables.push_back(reader.variable_name(*name));
  return {.values = {{"name", config.secret_variables.back()}}};
}

SourceSettings read_file_source(ConfigReader& reader, const YamlNode& node, Config& config) {
  reader.expect_keys(node, "a file source", {"type", "path", "pointer"});
  const auto* path = reader.required(node, "path", "~/keys/api.txt");
  if (path == nullptr) return {};
  config.secret_files.push_back(reader.path(*path));
  SourceSettings settings{.values = {{"path", config.secret_files.back().native()}}};
  if (const auto* pointer = node.find("pointer")) {
    settings.values["pointer"] = reader.text(*pointer);
    if (!pointer->text.starts_with('/')) {
      reader.error(*pointer, "`pointer` is a JSON Pointer, such as /tokens/access_token");
    }
  }
  return settings;
}

SourceSettings read_agent_source(ConfigReader& reader, const YamlNode& node, Config& config) {
  reader.expect_keys(node, "an ssh_agent source", {"type", "socket", "key"});
  SourceSettings settings;
  if (const auto* socket = node.find("socket")) {
    settings.values["socket"] = config.secret_files.emplace_back(reader.path(*socket));
  } else if (const auto usual = environment_value("SSH_AUTH_SOCK"); !usual.empty()) {
    config.secret_files.push_back(tidy_absolute_path(usual));
  }
  if (const auto* key = node.find("key")) {
    auto& value = settings.values["key"] = reader.text(*key);
    if (!value.starts_with("SHA256:")) value = config.trusted_files.emplace_back(reader.path(*key));
  }
  return settings;
}

std::string read_source_program(ConfigReader& reader, const YamlNode& node, Config& config) {
  auto name = reader.text(node);
  if (name.contains('/')) {
    config.trusted_files.push_back(reader.path(node));
    return config.trusted_files.back();
  }
  const char* search_path = std::getenv("PATH");
  if (auto found = find_program(name, search_path != nullptr ? search_path : "/usr/bin:/bin")) {
    config.trusted_files.push_back(std::move(*found));
  }
  return name;
}

// Only its spelling makes an argument a path: were it enough that the file exists, a sandbox could
// change the command by making one.
std::string read_source_argument(ConfigReader& reader, const YamlNode& node, Config& config) {
  if (node.kind == YamlNode::Kind::scalar && node.text.empty()) return "";
  auto argument = reader.text(node);
  std::error_code error;
  if (argument.starts_with("./") || argument.starts_with("../") || argument.starts_with("~/")) {
    argument = reader.path(node);
  }
  if (!argument.starts_with('/')) {
    if (argument.contains('.') && is_regular_file(reader.directory_of(node) / argument, error)) {
      reader.warn(node, fmt::format("the command runs in /; write ./{} to mean the file beside "
                                    "the config",
                                    printable(argument)));
    }
  } else if (std::filesystem::is_regular_file(argument, error)) {
    // A file that is no program may be the secret itself, as in `cat FILE`.
    auto& files =
        ::access(argument.c_str(), X_OK) == 0 ? config.trusted_files : config.secret_files;
    files.push_back(tidy_absolute_path(argument));
  }
  return argument;
}

SourceSettings read_command_source(ConfigReader& reader, const YamlNode& node, Config& config) {
  reader.expect_keys(node, "a command source", {"type", "argv"});
  const auto* list = reader.required(node, "argv", "[gh, auth, token]");
  if (list != nullptr && list->text.contains(' ')) {
    reader.error(*list, "`argv` is not given to a shell; write a list, such as [gh, auth, token]");
  }
  std::vector<std::string> argv;
  for (const auto* item : ConfigReader::items(list)) {
    argv.push_back(argv.empty() ? read_source_program(reader, *item, config)
                                : read_source_argument(reader, *item, config));
  }
  return {.lists = {{"argv", std::move(argv)}}};
}

json::value json_of_node(const YamlNode& node) {
  if (node.kind == YamlNode::Kind::map) {
    json::object object;
    for (const auto& child : node.children) object[child.key] = json_of_node(child);
    return object;
  }
  if (node.kind == YamlNode::Kind::list) {
    json::array array;
    for (const auto& child : node.children) array.push_back(json_of_node(child));
    return array;
  }
  if (node.kind == YamlNode::Kind::empty) return nullptr;
  auto literal = parse_json(node.text).value_or(nullptr);
  if (!node.quoted && (literal.is_bool() || literal.is_int64())) return literal;
  return json::string_view(node.text);
}

std::string read_source_text(ConfigReader& reader, const YamlNode& node, KeyKind kind) {
  if (kind == KeyKind::flag) return reader.boolean(node) ? "true" : "false";
  if (kind == KeyKind::json && node.kind == YamlNode::Kind::map)
    return write_json(json_of_node(node));
  if (kind != KeyKind::duration) return reader.text(node);
  const auto duration = reader.take(node, parse_duration(reader.text(node)));
  return duration ? std::to_string(std::chrono::floor<std::chrono::seconds>(*duration).count())
                  : "";
}

void read_source_key(ConfigReader& reader, const YamlNode& node, KeyKind kind,
                     SourceSettings& settings, Config& config) {
  if (kind == KeyKind::source ||
      (kind == KeyKind::text_or_source && node.kind == YamlNode::Kind::map)) {
    settings.secrets[node.key] = read_source(reader, node, config);
  } else if (kind == KeyKind::list) {
    settings.lists[node.key] = reader.texts(&node);
  } else if (kind == KeyKind::map) {
    auto& map = settings.maps[node.key];
    for (const auto* entry : reader.entries(&node, "{contents: read}"))
      map[entry->key] = reader.text(*entry);
  } else {
    settings.values[node.key] = read_source_text(reader, node, kind);
  }
}

SourceSettings read_source_keys(ConfigReader& reader, const YamlNode& node, const std::string& type,
                                Config& config) {
  if (type == "env") return read_env_source(reader, node, config);
  if (type == "file") return read_file_source(reader, node, config);
  if (type == "ssh_agent") return read_agent_source(reader, node, config);
  if (type == "command") return read_command_source(reader, node, config);

  Words names{"type"};
  for (const SourceKey& key : source_keys(type)) names.push_back(key.name);
  reader.expect_keys(node, "a source of type " + type, names);
  SourceSettings settings;
  for (const SourceKey& key : source_keys(type)) {
    if (const auto* value = node.find(key.name))
      read_source_key(reader, *value, key.kind, settings, config);
  }
  return settings;
}

}  // namespace

SourceSettings read_source(ConfigReader& reader, const YamlNode& node, Config& config) {
  if (node.kind != YamlNode::Kind::map) {
    reader.error(node,
                 "`{}` says where the value is, and never holds it; write {{type: env, name: "
                 "API_KEY}}",
                 node.key);
    return {};
  }
  const auto* type = reader.required(node, "type", "env");
  if (type == nullptr) return {};
  auto types = source_type_names();
  std::erase_if(types, [&config](const std::string& name) {
    return config.author == ConfigAuthor::tenant ? source_reads_host(name) : name == "value";
  });
  const auto& chosen = types.at(reader.choice(*type, {types.begin(), types.end()}));
  auto settings = read_source_keys(reader, node, chosen, config);
  settings.type = chosen;
  if (const auto checked = check_source(settings); !checked) {
    const auto* at_fault = node.find(checked.error().key);
    reader.error(at_fault != nullptr ? *at_fault : node, "{}", checked.error().message);
  }
  return settings;
}

}  // namespace postern
