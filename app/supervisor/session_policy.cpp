#include "app/supervisor/session_policy.hpp"

#include <algorithm>

#include "app/config/sections.hpp"
#include "proxy/core/text.hpp"

namespace postern {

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
  return rules;
}

Result<OwnPolicy> read_own_policy(PolicyText written, Config config) {
  config.policy = {};
  config.author = ConfigAuthor::session;
  auto settings = parse_policy(written.text, written.source, config);
  if (!settings) return pass(settings);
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
  std::ranges::copy(config.policy.ask, std::back_inserter(own.ask));
  std::ranges::copy(config.policy.deny, std::back_inserter(own.deny));
  bind_limits(own, config.policy);
  return own;
}

}  // namespace postern
