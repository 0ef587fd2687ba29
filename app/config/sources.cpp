// A credential's `source`. A new type is a function and a row of `source_readers`.
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "app/config/sections.hpp"
#include "proxy/core/text.hpp"
#include "proxy/net/process.hpp"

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
    if (argument.contains('.') && is_regular_file(reader.directory() / argument, error)) {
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

struct SourceReader {
  std::string_view type;
  SourceSettings (*read)(ConfigReader&, const YamlNode&, Config&);
};

constexpr std::array source_readers{
    SourceReader{"env", read_env_source},
    SourceReader{"file", read_file_source},
    SourceReader{"command", read_command_source},
};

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
  Words types;
  for (const auto& known : source_readers) types.push_back(known.type);
  const auto& chosen = source_readers.at(reader.choice(*type, types));
  auto settings = chosen.read(reader, node, config);
  settings.type = chosen.type;
  return settings;
}

}  // namespace postern
