#include "app/config/ceilings.hpp"

#include <algorithm>

#include "app/config/presets.hpp"
#include "app/config/sections.hpp"
#include "broker/source_schema.hpp"
#include "proxy/core/text.hpp"
#include "proxy/net/http/http_client.hpp"
#include "proxy/policy/ceiling/excess.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {
namespace {

// A list of rules, or a map of `allow`, `deny` and `presets`.
Ceiling read_ceiling(ConfigReader& reader, YamlNode node, CeilingOwner owner, Config& config) {
  // Or else the lists of the layers would add up, and a later one could lift an earlier.
  node.beneath.reset();
  std::vector<Rule> allow;
  std::vector<Rule> deny;
  if (node.kind != YamlNode::Kind::map || node.find("host") != nullptr) {
    allow = read_rules(reader, &node, RuleList::allow);
  } else {
    reader.expect_keys(node, "a ceiling", {"allow", "deny", "presets"});
    allow = read_rules(reader, node.find("allow"), RuleList::allow);
    deny = read_rules(reader, node.find("deny"), RuleList::deny);
    for (const auto& name : read_preset_names(reader, node.find("presets"))) {
      auto preset = reader.take(*node.find("presets"), load_preset_for(config, name));
      if (!preset) break;
      std::ranges::move(preset->allow, std::back_inserter(allow));
      std::ranges::move(preset->deny, std::back_inserter(deny));
    }
  }
  if (allow.empty() && node.kind != YamlNode::Kind::list) {
    reader.warn(node, "this ceiling has no allow rule, so nothing passes; write [] if you mean it");
  }
  return Ceiling::of(owner, std::move(allow), std::move(deny));
}

// The calls that a source makes to the URL under that key.
Result<std::vector<Attempt>> calls_to(std::string_view key, const std::string& written) {
  auto url = HttpUrl::parse(written);
  if (!url) return pass(url);
  auto authority = Authority::parse(url->authority());
  if (!authority) return pass(authority);
  const Destination issuer{authority->host,
                           authority->port.value_or(url->tls ? https_port : http_port)};
  // These stand for a whole API.
  const bool is_base = key == "url" || key == "api_url";
  const std::string target = is_base ? url->below("/**/**").target : url->target;
  Attempt call{.destination = issuer,
               .method = "POST",
               .path = target.substr(0, target.find('?')),
               .plaintext = !url->tls};
  std::vector calls{call};
  call.method = "GET";
  if (is_base) calls.push_back(std::move(call));
  return calls;
}

Result<> check_issuers_under(const Policy& policy, const SourceSettings& source) {
  bool is_first = true;
  for (const SourceKey& key : source_keys(source.type)) {
    if (key.kind != KeyKind::url) continue;
    const bool is_issuer = std::exchange(is_first, false);
    if (!has_key(source, key.name)) {
      // Its default may come from a secret, such as the `token_uri` of a key.
      if (!is_issuer) continue;
      return fail("under a ceiling, a tenant's {} source must spell out `{}`", source.type,
                  key.name);
    }
    auto calls = calls_to(key.name, text_at(source, std::string(key.name)));
    if (!calls) return pass(calls);
    for (const Attempt& call : *calls) {
      if (const auto bar = policy.ceiling_on(call)) {
        return fail("`{}` needs {} {}{}, and {}", key.name, call.method,
                    call.destination.to_string(), printable(call.path), bar->detail);
      }
    }
  }
  for (const auto& [key, inner] : source.secrets) {
    if (auto checked = check_issuers_under(policy, inner); !checked) return checked;
  }
  return {};
}

}  // namespace

void read_ceilings(ConfigReader& reader, const YamlNode& root, Config& config) {
  for (const auto* node = root.find("ceiling"); node != nullptr; node = node->beneath.get()) {
    config.policy.ceilings.push_back(read_ceiling(reader, *node, CeilingOwner::config, config));
  }
  TenantCeilings::Table of_tenants;
  for (const auto* tenant :
       reader.entries(root.find("tenants"), "{acme: {ceiling: [a.example]}}")) {
    for (const auto* node = tenant->find("ceiling"); node != nullptr; node = node->beneath.get()) {
      of_tenants[node->file][tenant->key] =
          read_ceiling(reader, *node, CeilingOwner::tenant, config);
    }
  }
  config.tenant_ceilings = TenantCeilings(std::move(of_tenants));
}

std::vector<Ceiling> ceilings_for(const Config& config, const std::string& tenant) {
  if (tenant.empty()) return config.policy.ceilings;
  std::vector<Ceiling> ceilings;
  for (const auto& [file, by_tenant] : config.tenant_ceilings) {
    auto found = by_tenant.find(tenant);
    if (found == by_tenant.end()) found = by_tenant.find("*");
    if (found != by_tenant.end()) ceilings.push_back(found->second);
  }
  std::ranges::copy(config.policy.ceilings, std::back_inserter(ceilings));
  return ceilings;
}

std::vector<std::string> ceiling_warnings_for(const std::vector<Rule>& allow, const Config& config,
                                              const std::string& tenant) {
  auto ceilings = ceilings_for(config, tenant);
  if (ceilings.empty()) return {};
  const auto warnings = ceiling_warnings({.allow = allow, .ceilings = std::move(ceilings)});
  std::vector<std::string> texts;
  texts.reserve(warnings.size());
  for (const auto& warning : warnings) texts.push_back(warning.to_string());
  return texts;
}

Result<> check_issuers(const SourceSettings& source, const Config& config,
                       const std::string& tenant) {
  if (source.type == "value") return {};
  auto ceilings = ceilings_for(config, tenant);
  if (ceilings.empty()) return {};
  return check_issuers_under(Policy({.ceilings = std::move(ceilings)}, {}), source);
}

}  // namespace postern
