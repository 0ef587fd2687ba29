#include <algorithm>

#include "app/config/sections.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// The first of NAME in lower and in upper case that is set.
std::optional<std::pair<std::string, std::string>> proxy_variable(std::string_view name) {
  for (auto spelling : {std::string(name), to_upper(name)}) {
    const std::string value(environment_value(spelling));
    if (!value.empty()) return std::pair(std::move(spelling), value);
  }
  return std::nullopt;
}

Result<std::optional<ParentProxy>> parent_from_variable(std::string_view name, Config& config) {
  auto variable = proxy_variable(name);
  if (!variable) variable = proxy_variable("all_proxy");
  if (!variable) return std::nullopt;
  auto parent = ParentProxy::from_url(trim(variable->second));
  if (!parent) {
    return fail("${}: {}; mend it, or set `network.parent_proxy` in the config", variable->first,
                parent.error().message);
  }
  if (!parent->password.empty()) {
    for (const auto holder : {name, std::string_view("all_proxy")}) {
      config.secret_variables.emplace_back(holder);
      config.secret_variables.push_back(to_upper(holder));
    }
  }
  return std::move(*parent);
}

Secret read_parent_password(ConfigReader& reader, const YamlNode& node, Config& config) {
  const auto source = read_source(reader, node, config);
  if (reader.failed()) return {};
  std::string text;
  if (source.type == "env") {
    const std::string& name = source.values.at("name");
    if (const auto value = environment_value(name); !value.empty())
      config.withheld[name] = Secret(value);
    if (config.withheld.contains(name)) text = config.withheld.at(name).reveal();
  } else if (source.type == "file") {
    text = reader.secret_file_text(*node.find("path"));
  } else {
    reader.error(node, "a proxy's password comes from `type: env` or `type: file`");
  }
  Secret password(trim(text));
  wipe(text);
  if (password.empty()) reader.error(node, "the proxy's password is empty or not set");
  return password;
}

}  // namespace

void read_parent_proxy(ConfigReader& reader, const YamlNode& node, Config& config) {
  config.names_parent_proxy = true;
  // A file that has the password in its URL is a secret, even if a later layer overrides it.
  for (const YamlNode* layer = &node; layer != nullptr; layer = layer->beneath.get()) {
    const YamlNode* given = layer->kind == YamlNode::Kind::map ? layer->find("url") : layer;
    const auto named = ParentProxy::from_url(given != nullptr ? given->text : "");
    if (named && !named->password.empty())
      config.secret_files.push_back(reader.file_of(*layer).path);
  }
  const YamlNode* url = &node;
  if (node.kind == YamlNode::Kind::map) {
    reader.expect_keys(node, "`parent_proxy`", {"url", "password", "except"});
    url = reader.required(node, "url", "http://proxy.corp.example:3128");
    if (url == nullptr) return;
  }
  const std::string text = reader.text(*url);
  if (reader.failed() || to_lower(text) == "none") return;
  auto parent = reader.take(*url, ParentProxy::from_url(text));
  if (!parent) return;
  if (const auto* password = node.find("password")) {
    if (parent->user.empty()) {
      reader.error(*password, "a password needs a user name; write the URL as http://USER@HOST");
    }
    parent->password = read_parent_password(reader, *password, config);
  }
  config.network.parent_proxies = {parent, parent,
                                   reader.parsed_items<DirectPattern>(node.find("except"))};
}

Result<> adopt_proxy_variables(Config& config) {
  if (config.names_parent_proxy) return {};
  auto plain = parent_from_variable("http_proxy", config);
  if (!plain) return pass(plain);
  auto rest = parent_from_variable("https_proxy", config);
  if (!rest) return pass(rest);
  ParentProxies& proxies = config.network.parent_proxies;
  proxies = {std::move(*plain), std::move(*rest)};

  std::string exceptions = proxy_variable("no_proxy").value_or(std::pair("", "")).second;
  std::ranges::replace(exceptions, ' ', ',');
  for (const auto entry : split(exceptions, ',')) {
    // Programs disagree on this syntax, and each skips the entries that it can't read.
    if (auto pattern = DirectPattern::parse(entry)) proxies.except.push_back(std::move(*pattern));
  }
  return {};
}

}  // namespace postern
