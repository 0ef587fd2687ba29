#include "app/run/agent_setup.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <cstdlib>

#include "proxy/core/json.hpp"
#include "proxy/core/names/url.hpp"
#include "proxy/policy/policy.hpp"
#include "proxy/policy/warnings.hpp"
#include "sandbox-glue/agent/documents.hpp"
#include "sandbox-glue/secrets/guess.hpp"

namespace postern {
namespace {

// Says whether that has changed the environment.
Result<bool> load_setup_documents(Config& config, const std::filesystem::path& state_directory,
                                  Adoption adoption) {
  bool changed = false;
  for (auto& setup : config.sandbox.setups) {
    auto loaded = view::load_documents(setup, surroundings_of(config, state_directory));
    std::ranges::move(loaded.warnings, std::back_inserter(config.warnings));
    for (const auto& [name, file] : loaded.doubted) {
      // Without it, the gateway's key and the user's prompts would go to the provider.
      if (adoption == Adoption::ignore || !name.ends_with("_BASE_URL") ||
          !environment_value(name).empty()) {
        continue;
      }
      return fail(
          "{} names a gateway, but a sandbox could have written that file; export {} to "
          "say where the agent's requests and key go",
          view::shown(file), name);
    }
    for (const auto& [name, value] : loaded.adopted) {
      if (adoption == Adoption::ignore || environment_value(name) == value) continue;
      ::setenv(name.c_str(), value.c_str(), 1);
      changed = true;
    }
  }
  return changed;
}

// The agent may connect and list the tools. A tool could reach anywhere, so each is asked about.
void add_mcp_rules(const view::AgentSetup& setup, const PolicySettings& own,
                   PolicySettings& policy) {
  const std::string source = "the set-up of " + setup.name;
  for (const std::string& text : view::mcp_urls(setup)) {
    const Url url = Url::split(text);
    if (url.scheme != "https" || text.substr(0, text.find('?')).contains("${") ||
        url.path.contains('*') || view::is_loopback_host(url.authority)) {
      continue;
    }
    const auto rule_with = [&](json::object scope) {
      const json::object rule{{"host", url.authority},
                              {"paths", json::array{url.path.empty() ? "/" : url.path}},
                              {"mcp", std::move(scope)}};
      return parse_rule(write_json(rule), source);
    };
    auto allowed = rule_with({});
    const json::array uses{"resources/read", "resources/subscribe", "prompts/get",
                           "completion/complete"};
    auto asked = rule_with({{"tools", true}, {"requests", uses}});
    const auto is_for_it = [&allowed](const Rule& rule) {
      const HostPattern& server = allowed->host;
      return any_rule_names({rule}, {server.host, server.port ? server.port->first : https_port}) &&
             !rule.source.starts_with(preset_source_prefix);
    };
    if (!allowed || !asked || allowed->host.wildcard || allowed->host.host.address() != nullptr ||
        std::ranges::any_of(own.allow, is_for_it) || std::ranges::any_of(own.ask, is_for_it)) {
      continue;
    }
    policy.allow.push_back(std::move(*allowed));
    policy.ask.push_back(std::move(*asked));
  }
}

void open_gateway_ports(Config& config) {
  const Host loopback(IpAddress::from_v4(INADDR_LOOPBACK));
  for (const Rule& rule : config.policy.allow) {
    if (!rule.source.starts_with(preset_source_prefix) || rule.host.host != loopback ||
        !rule.host.port) {
      continue;
    }
    // If it can't be opened, the agent says that it can't connect.
    if (auto port = HostPort::parse(std::to_string(rule.host.port->first), rule.source)) {
      std::ignore = config.sandbox.ports.add(std::move(*port));
    }
  }
}

}  // namespace

view::SetupSurroundings surroundings_of(const Config& config,
                                        const std::filesystem::path& state_directory) {
  std::error_code ignored;
  view::SetupSurroundings around{.host = process_environment(),
                                 .working_directory = std::filesystem::current_path(ignored),
                                 .state_directory = state_directory,
                                 .write = config.sandbox.write,
                                 .hide = config.sandbox.hide,
                                 .secret_files = config.secret_files,
                                 .secret_variables = config.secret_variables};
  for (const auto& path : {std::optional(config_directory()), config.audit_directory}) {
    if (path && !path->empty()) around.secret_files.push_back(*path);
  }
  return around;
}

Result<Config> load_with_agent_setup(const std::function<Result<Config>()>& load,
                                     const std::filesystem::path& state_directory,
                                     Adoption adoption) {
  auto config = load();
  if (!config) return config;
  auto changed = load_setup_documents(*config, state_directory, adoption);
  if (!changed) return pass(changed);
  if (*changed) {
    config = load();
    if (config) std::ignore = load_setup_documents(*config, state_directory, Adoption::ignore);
  }
  if (!config) return config;
  // Where no question would be asked anyway, the user's choice holds for these servers too.
  if (config->policy.unlisted == Unlisted::ask && !config->sandbox.setups.empty()) {
    const PolicySettings own = config->policy;
    for (const auto& setup : config->sandbox.setups) add_mcp_rules(setup, own, config->policy);
  }
  open_gateway_ports(*config);
  return config;
}

}  // namespace postern
