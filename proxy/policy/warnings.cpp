#include "proxy/policy/warnings.hpp"

#include <libpsl.h>

#include <algorithm>

#include "proxy/core/lists.hpp"
#include "proxy/policy/matching.hpp"
#include "proxy/policy/path.hpp"
#include "proxy/policy/rule_index.hpp"

namespace postern {
namespace {

constexpr std::size_t max_policy_warnings = 20;

bool includes_pattern(std::string_view broad, std::string_view narrow) {
  return broad == narrow ||
         (broad.ends_with("**") && narrow.starts_with(broad.substr(0, broad.size() - 2)));
}

// Whether `plain` allows, unread, the POSTs that `narrow` is there to read.
bool passes_posts_unread(const Rule& plain, const Rule& narrow) {
  if (plain.actions || !narrow.actions || !lists_method(plain, "POST")) return false;
  if (plain.paths.empty()) return true;
  auto endpoints = narrow.paths;
  if (narrow.actions->language == Language::git) {
    endpoints = narrow.actions->repos;
    if (endpoints.empty()) endpoints.emplace_back("owner/name");
    for (auto& path : endpoints) path = fmt::format("/{}.git/git-receive-pack", path);
  }
  return std::ranges::any_of(endpoints, [&plain](const std::string& path) {
    return PathReadings(path).sometimes_matches(plain.paths);
  });
}

std::optional<std::string> conflict_between(const Rule& allow, const IndexedRule& other) {
  const Rule& rule = *other.rule;
  const auto ports = allow.host.allowed_ports();
  std::optional<PortRange> shared;
  for (const PortRange own : ports) {
    if (!shared) shared = other.ports_among(own);
  }
  if (&rule == &allow || !shared) return std::nullopt;
  const auto has_all = [&other](PortRange own) { return other.ports_among(own) == own; };
  const bool on_all_ports = std::ranges::all_of(ports, has_all);
  const auto where =
      on_all_ports || !allow.host.has_port_range()
          ? ""
          : fmt::format(" on port{} {}", shared->is_single() ? "" : "s", shared->to_string());
  // Presets build on each other, and their rules are not the user's to mend.
  if (allow.source.starts_with(preset_source_prefix) &&
      rule.source.starts_with(preset_source_prefix)) {
    return std::nullopt;
  }

  // An `llm` key holds beside any other allow rule.
  const bool adds_up = other.list == RuleList::allow && !has_llm(allow);
  if (adds_up && includes_requests(rule, allow) && !includes_requests(allow, rule) &&
      allow.addresses.empty()) {
    return fmt::format(
        "{} limits nothing{}, because {} ({}) allows more; narrow or remove that one",
        describe(allow), where, other.text, rule.source);
  }
  if (adds_up && passes_posts_unread(rule, allow)) {
    return fmt::format(
        "{} limits no write{}, because {} ({}) allows those POSTs unread; narrow that",
        describe(allow), where, other.text, rule.source);
  }
  if (other.deny_list != nullptr) {
    return fmt::format("{} allows nothing, because the deny list {} ({}) has {}", describe(allow),
                       other.deny_list->deny_list().value().name, rule.source,
                       other.deny_list->listed_over(allow.host.host));
  }
  if (other.list == RuleList::deny && on_all_ports && includes_requests(rule, allow)) {
    return fmt::format("{} allows nothing, because {} ({}) is denied, and deny beats allow",
                       describe(allow), other.text, rule.source);
  }
  if (is_tunnel(allow.protocol) && (other.list == RuleList::credential || is_request_rule(rule))) {
    return fmt::format("{} is inspected{} despite its protocol, because {} ({}) needs its requests",
                       describe(allow), where, other.text, rule.source);
  }
  return std::nullopt;
}

}  // namespace

bool includes_requests(const Rule& broad, const Rule& narrow) {
  const auto includes_all = [](const auto& wide, const auto& items, const auto& includes) {
    if (wide.empty()) return true;
    return !items.empty() && std::ranges::all_of(items, [&](const std::string& item) {
      return std::ranges::any_of(wide, [&](const std::string& one) { return includes(one, item); });
    });
  };
  const bool every_path = is_among(broad.paths, "/**");
  if (broad.actions && broad.actions != narrow.actions) return false;
  return includes_all(broad.methods, narrow.methods, std::equal_to<>()) &&
         (allows_websocket(broad) || !allows_websocket(narrow)) &&
         (allows_body(broad) || !allows_body(narrow) || narrow.actions) &&
         (every_path || includes_all(broad.paths, narrow.paths, includes_pattern));
}

bool spans_public_suffix(const HostPattern& pattern) {
  const psl_ctx_t* suffixes = psl_builtin();
  return pattern.wildcard && suffixes != nullptr &&
         psl_is_public_suffix2(suffixes, pattern.host.to_string().c_str(),
                               PSL_TYPE_ANY | PSL_TYPE_NO_STAR_RULE) != 0;
}

std::vector<std::string> policy_warnings(const PolicySettings& settings,
                                         const std::vector<CredentialScope>& enabled,
                                         std::size_t most_comparisons) {
  RuleIndex index;
  index.add(settings.deny, RuleList::deny);
  index.add(settings.allow, RuleList::allow);
  index.add(settings.ask, RuleList::ask);
  for (const auto& scope : enabled) index.add(scope.hosts, RuleList::credential);
  for (const SharedRules& shared : settings.shared) index.include(*shared.set);

  std::vector<std::string> warnings;
  std::size_t compared = 0;
  for (const Rule& allow : settings.allow) {
    if (warnings.size() >= max_policy_warnings || compared > most_comparisons) {
      warnings.push_back(
          fmt::format("{}: the rules from here on were not checked for overlaps", allow.source));
      break;
    }
    if (spans_public_suffix(allow.host)) {
      warnings.push_back(
          fmt::format("{}: anyone can get a name under {}; allow only those you need", allow.source,
                      allow.host.to_string()));
    }
    const auto others = index.find(allow.host.host, allow.host.wildcard);
    compared += others.size();
    for (const auto* other : others) {
      if (const auto conflict = conflict_between(allow, *other)) {
        warnings.push_back(fmt::format("{}: {}", allow.source, *conflict));
        break;
      }
    }
  }
  return warnings;
}

}  // namespace postern
