#include "app/config/sections.hpp"
#include "proxy/net/http/http_client.hpp"
#include "sandbox-glue/environment.hpp"

namespace postern {
namespace {

void read_api_server(ConfigReader& reader, const YamlNode& node, KubernetesConfig& settings) {
  if (const auto* server = node.find("server")) {
    settings.server = reader.text(*server);
    const auto url = reader.take(*server, HttpUrl::parse(settings.server));
    if (url && !url->tls) reader.error(*server, "the API server says who is who; use https");
  }
  if (const auto* file = node.find("token_file")) settings.token_file = reader.path(*file);
  if (const auto* file = node.find("ca_file")) settings.ca_file = reader.path(*file);
}

void read_pod_times(ConfigReader& reader, const YamlNode& node, KubernetesConfig& settings) {
  reader.read_into(settings.pod_wait, node.find("pod_wait"), parse_duration);
  reader.read_into(settings.reuse_delay, node.find("reuse_delay"), parse_duration);
  reader.read_into(settings.outage_grace, node.find("outage_grace"), parse_duration);
  if (settings.pod_wait > std::chrono::minutes(1)) {
    reader.error(*node.find("pod_wait"), "`pod_wait` can be at most 1m");
  }
}

}  // namespace

void read_kubernetes(ConfigReader& reader, const YamlNode& node, Config& config) {
  reader.expect_keys(node, "`kubernetes`",
                     {"listen", "proxy_url", "node", "server", "token_file", "ca_file",
                      "require_uid", "pod_wait", "reuse_delay", "outage_grace"});
  const auto* listen = reader.required(node, "listen", "0.0.0.0:3128");
  const auto* proxy_url = reader.required(node, "proxy_url", "http://10.96.0.50:3128");
  if (listen == nullptr || proxy_url == nullptr) return;
  const auto endpoint = reader.take(*listen, Endpoint::parse(reader.text(*listen)));
  if (!endpoint) return;
  KubernetesConfig settings{.listen = *endpoint, .proxy_url = reader.text(*proxy_url)};
  if (settings.proxy_url.contains('@') || !proxy_variables(settings.proxy_url)) {
    reader.error(*proxy_url, "`proxy_url` is how pods reach Postern; write http://HOST:PORT");
  }
  if (const auto* name = node.find("node")) settings.node = reader.text(*name);
  if (const auto* flag = node.find("require_uid")) settings.require_uid = reader.boolean(*flag);
  read_api_server(reader, node, settings);
  read_pod_times(reader, node, settings);
  config.secret_files.push_back(settings.token_file);
  config.trusted_files.push_back(settings.ca_file);
  config.kubernetes = std::move(settings);
}

}  // namespace postern
