#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "app/config/agents/implied_preset.hpp"
#include "app/config/presets.hpp"
#include "app/config/sections.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/address_guard.hpp"
#include "proxy/policy/sets/sharing.hpp"

namespace postern {
namespace {

Unlisted read_unlisted(ConfigReader& reader, const YamlNode& node) {
  if (equals_ignoring_case(node.text, "allow")) {
    reader.error(node,
                 "`unlisted` cannot be 'allow'; `learn` allows public hosts and records them");
  }
  return static_cast<Unlisted>(reader.choice(node, {"ask", "deny", "learn"}));
}

// The sandbox has room for one placeholder in each variable and file.
std::optional<std::string> shared_holder(const CredentialConfig& one,
                                         const CredentialConfig& other) {
  const auto variable = std::ranges::find_first_of(one.env, other.env);
  if (variable != one.env.end()) return *variable;
  if (one.file && other.file && one.file->path == other.file->path) return one.file->path;
  return std::nullopt;
}

}  // namespace

void guard_hosts_of(const CredentialScope& scope, PolicySettings& policy) {
  const auto is_same = [&scope](const CredentialScope& guard) {
    return guard.name == scope.name && guard.hosts == scope.hosts;
  };
  if (std::ranges::none_of(policy.guards, is_same)) policy.guards.push_back(scope);
}

Result<> enable_credential(const std::string& name, const Config& config, PolicySettings& policy) {
  const auto found = config.credentials.find(name);
  if (found == config.credentials.end()) {
    Words defined;
    for (const auto& entry : config.credentials) defined.emplace_back(entry.first);
    return fail("there is no credential '{}'; {}", printable(name, 80),
                defined.empty() ? "define it under the config's top-level `credentials:`"
                                : advise_word(name, defined));
  }
  if (is_among(policy.credentials, name)) return {};
  if (!found->second.absence.empty()) {
    guard_hosts_of(found->second.scope, policy);
    return {};
  }
  for (const auto& other : policy.credentials) {
    if (const auto holder = shared_holder(found->second, config.credentials.at(other))) {
      return fail("the credentials '{}' and '{}' both use {}; enable one, or give each its own",
                  other, name, printable(*holder));
    }
  }
  policy.credentials.push_back(name);
  return {};
}

Result<std::chrono::milliseconds> parse_duration(std::string_view text) {
  struct Unit {
    std::string_view name;
    double milliseconds;
  };
  constexpr auto units = std::to_array<Unit>(
      {{"ms", 1}, {"s", 1e3}, {"sec", 1e3}, {"m", 6e4}, {"min", 6e4}, {"h", 36e5}, {"d", 864e5}});
  constexpr double ten_years = 3650 * 864e5;
  double total = 0;
  for (auto rest = trim(text); !rest.empty();) {
    double count = 0;
    const auto [end, error] =
        std::from_chars(rest.data(), rest.data() + rest.size(), count, std::chars_format::fixed);
    const bool is_count = error == std::errc{} && is_digit(rest.front());
    rest.remove_prefix(static_cast<std::size_t>(end - rest.data()));
    const auto name = rest.substr(0, rest.find_first_of("0123456789"));
    const auto* unit = std::ranges::find(units, to_lower(trim(name)), &Unit::name);
    if (!is_count || unit == units.end()) {
      return fail("'{}' is not a duration; write a number and its unit, such as 30s, 2m or 1h",
                  printable(text, 80));
    }
    total += count * unit->milliseconds;
    rest.remove_prefix(name.size());
  }
  if (total < 1 || total > ten_years) {
    return fail("'{}' is out of range; write a duration from 1ms to 3650d", printable(text, 80));
  }
  return std::chrono::milliseconds(std::llround(total));
}

PolicySettings read_policy(ConfigReader& reader, const YamlNode& node, const Config& config) {
  reader.expect_keys(node, "the policy",
                     {"unlisted", "presets", "allow", "ask", "deny", "deny_lists", "credentials",
                      "no_approver", "prompt_timeout", "budget", "on_evasion"});
  PolicySettings policy;
  if (const auto* unlisted = node.find("unlisted")) {
    policy.unlisted = read_unlisted(reader, *unlisted);
  }
  policy.allow = read_rules(reader, node.find("allow"), RuleList::allow);
  policy.ask = read_rules(reader, node.find("ask"), RuleList::ask);
  policy.deny = read_rules(reader, node.find("deny"), RuleList::deny);
  for (const auto* name : ConfigReader::items(node.find("credentials"))) {
    if (config.author == ConfigAuthor::session && name->find("name") != nullptr)
      name = name->find("name");
    if (name->kind == YamlNode::Kind::map) {
      reader.error(*name,
                   "a policy only names credentials, as in [llm]; define them under the "
                   "config's top-level `credentials:`");
    }
    if (const auto enabled = enable_credential(reader.text(*name), config, policy); !enabled) {
      reader.error_at(*name, enabled.error().message);
    }
  }
  if (const auto* mode = node.find("no_approver")) {
    policy.no_approver = static_cast<NoApprover>(reader.choice(*mode, {"deny", "hold"}));
  }
  reader.read_into(policy.prompt_timeout, node.find("prompt_timeout"), parse_duration);
  if (const auto* budget = node.find("budget")) policy.budget = read_budget(reader, *budget);
  if (const auto* action = node.find("on_evasion")) {
    policy.on_evasion = static_cast<OnEvasion>(reader.choice(*action, {"alert", "freeze", "end"}));
  }
  return policy;
}

Result<> apply_policy_flags(const PolicyFlags& flags, Config& config) {
  for (const auto& text : flags.allow) {
    auto rule = parse_rule_for(RuleList::allow, text, "--allow");
    if (!rule) return pass(rule);
    config.policy.allow.push_back(std::move(*rule));
  }
  for (const auto& text : flags.deny) {
    auto rule = parse_rule_for(RuleList::deny, text, "--deny");
    if (!rule) return pass(rule);
    config.policy.deny.push_back(std::move(*rule));
  }
  for (const auto& name : flags.credentials) {
    if (const auto enabled = enable_credential(name, config, config.policy); !enabled) {
      return fail("--credential: {}", enabled.error().message);
    }
  }
  for (const auto& name : flags.presets) {
    if (const auto known = check_preset_name(name); !known) {
      return fail("--preset: {}", known.error().message);
    }
    config.presets.push_back(name);
  }
  imply_preset(flags, config);
  if (flags.unlisted.empty()) return {};
  auto reader = ConfigReader::for_flag("--unlisted");
  config.policy.unlisted = read_unlisted(
      reader, {.kind = YamlNode::Kind::scalar, .key = "unlisted", .text = flags.unlisted});
  return reader.finish();
}

Result<> check_grantable(const Rule& rule, const NetworkSettings& network) {
  auto opened = rule.addresses;
  const auto* literal = rule.host.host.address();
  if (literal != nullptr && non_public_kind(*literal)) opened.emplace_back(*literal);
  for (const Cidr& range : opened) {
    if (std::ranges::none_of(network.grantable, [&](const Cidr& g) { return g.contains(range); })) {
      return fail("{}: a session may not open {}; add it to `network.grantable` in the config",
                  rule.source, range.to_string());
    }
  }
  return {};
}

Result<PolicySettings> parse_policy(std::string_view text, std::string_view source,
                                    const Config& config) {
  auto reader = ConfigReader::for_document(source);
  const YamlNode root = reader.parse(text);
  if (const auto* wrapper = root.find("policy")) {
    reader.error_at_key(*wrapper,
                        "a session's policy is only what stands under `policy:`; "
                        "remove that key and the other sections");
  }
  if (const auto* lists = root.find("deny_lists")) {
    reader.error_at_key(*lists,
                        "only the config names `deny_lists`, and they bind every session; use "
                        "`deny` here");
  }
  auto policy = read_policy(reader, root, config);
  const auto presets = read_preset_names(reader, root.find("presets"));
  if (auto read = reader.finish(); !read) return pass(read);
  if (auto added = apply_session_presets(presets, config, policy); !added) return pass(added);
  for (const Rule& rule : policy.allow) {
    if (auto grantable = check_grantable(rule, config.network); !grantable) return pass(grantable);
  }
  add_restrictions(policy, config.policy);
  bind_limits(policy, config.policy);
  return policy;
}

std::vector<CredentialScope> enabled_scopes(const Config& config, const PolicySettings& policy) {
  std::vector<CredentialScope> scopes;
  scopes.reserve(policy.credentials.size());
  for (const auto& name : policy.credentials) scopes.push_back(config.credentials.at(name).scope);
  return scopes;
}

}  // namespace postern
