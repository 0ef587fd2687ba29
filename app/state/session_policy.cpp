#include "app/state/session_policy.hpp"

#include <algorithm>
#include <mutex>

#include "app/config/sections.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/sets/sharing.hpp"
#include "proxy/policy/settings_json.hpp"

namespace postern {
namespace {

// Longer ones are read one at a time, which bounds the memory that they take.
constexpr std::size_t short_policy_bytes = std::size_t{16} << 10U;
// All of a session's lists must fit into one message, or no reload could reach the proxy.
constexpr std::size_t own_rule_list_bytes = std::size_t{4} << 20U;

}  // namespace

Result<> check_rules_fit(const std::vector<Rule>& rules) {
  std::size_t bytes = 0;
  for (const Rule& rule : rules) {
    bytes += write_json(to_json(rule)).size();
    if (bytes > own_rule_list_bytes) {
      return fail("a session's list of rules may take {} MiB when written out; use fewer rules",
                  own_rule_list_bytes >> 20U);
    }
  }
  return {};
}

std::vector<WrittenRule> written_rules(const std::vector<Rule>& rules) {
  std::vector<WrittenRule> written;
  written.reserve(rules.size());
  for (const Rule& rule : rules) written.push_back({describe(rule), rule.source});
  return written;
}

Result<std::vector<Rule>> read_written_rules(const std::vector<WrittenRule>& written,
                                             AddedAs list) {
  std::vector<Rule> rules;
  for (const auto& [text, source] : written) {
    auto rule = parse_rule_for(list == AddedAs::allow ? RuleList::allow : RuleList::deny, text,
                               printable(source));
    if (!rule) return pass(rule);
    rules.push_back(std::move(*rule));
  }
  if (auto fit = check_rules_fit(rules); !fit) return pass(fit);
  return rules;
}

std::optional<CredentialNarrowing> narrowing_in(const std::optional<OwnPolicy>& policy,
                                                const std::string& credential) {
  if (!policy || !policy->narrowings.contains(credential)) return std::nullopt;
  return policy->narrowings.at(credential);
}

Result<OwnPolicy> read_own_policy(PolicyText written, Config config) {
  if (written.text.size() > own_policy_text_bytes) {
    return fail("a session's policy has at most {} MiB", own_policy_text_bytes >> 20U);
  }
  static std::mutex long_policies;
  std::unique_lock turn(long_policies, std::defer_lock);
  if (written.text.size() > short_policy_bytes) turn.lock();
  config.policy = {};
  config.author = ConfigAuthor::session;
  auto settings = parse_policy(written.text, written.source, config);
  if (!settings) return pass(settings);
  for (const auto* rules : {&settings->allow, &settings->ask, &settings->deny}) {
    if (auto fit = check_rules_fit(*rules); !fit) return pass(fit);
  }
  OwnPolicy own{std::move(written), std::move(*settings)};
  if (own.settings.credentials.empty()) return own;
  auto reader = ConfigReader::for_document(own.written.source);
  const YamlNode root = reader.parse(own.written.text);
  for (const auto* entry : ConfigReader::items(root.find("credentials"))) {
    const YamlNode* name = entry->find("name");
    if (name == nullptr) continue;
    const auto [added, is_new] = own.narrowings.emplace(name->text, read_narrowing(reader, *entry));
    if (!is_new) reader.error(*entry, "the credential '{}' is narrowed twice", name->text);
    // A stored policy is read without sources, and checked against them whenever it is used.
    const SourceSettings& source = config.credentials.at(name->text).source;
    if (source.type.empty()) continue;
    if (const auto fits = narrowed(source, added->second); !fits) {
      reader.error(*entry, "the credential '{}': {}", name->text, fits.error().message);
    }
  }
  if (auto read = reader.finish(); !read) return pass(read);
  return own;
}

PolicySettings bound_by_config(PolicySettings own, const Config& config) {
  std::erase_if(own.allow,
                [&](const Rule& rule) { return !check_grantable(rule, config.network); });
  add_restrictions(own, config.policy);
  bind_limits(own, config.policy);
  return own;
}

}  // namespace postern
