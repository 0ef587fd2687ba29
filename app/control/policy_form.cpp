#include "app/control/policy_form.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "app/config/sections.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/policy/warnings.hpp"

namespace postern {
namespace {

struct FormList {
  const char* name;
  RuleList list;
  std::vector<WrittenRule> api::Policy::* rules;
};
constexpr auto form_lists =
    std::to_array<FormList>({{"allow", RuleList::allow, &api::Policy::allow},
                             {"ask", RuleList::ask, &api::Policy::ask},
                             {"deny", RuleList::deny, &api::Policy::deny}});

using FormRules = std::set<std::string>;

FormRules texts_in_form(const std::vector<WrittenRule>& rules) {
  FormRules texts;
  for (const WrittenRule& each : rules) texts.insert(each.rule);
  return texts;
}

// Whoever adds a rule need not make up a source for it.
Result<api::Policy> read_policy_form(json::value form) {
  const json::value known_rule = to_json(WrittenRule());
  for (const FormList& each : form_lists) {
    json::value* rules = form.get_object().if_contains(each.name);
    if (rules == nullptr || !rules->is_array()) continue;
    for (json::value& rule : rules->get_array()) {
      if (rule.is_string()) rule = json::object{{"rule", rule}};
      if (auto known = refuse_unknown_keys(rule, known_rule); !known)
        return fail("{}: {}; write each rule as --allow takes it", each.name,
                    known.error().message);
      if (rule.is_object()) rule.get_object().emplace("source", "");
    }
  }
  auto policy = from_json<api::Policy>(form);
  if (!policy) return policy;
  if (auto known = refuse_unknown_keys(form, to_json(*policy)); !known) return pass(known);
  return policy;
}

// All but its rules.
json::value settings_in_form(const api::Policy& form) {
  return json::array{to_json(form.unlisted),          to_json(form.no_approver),
                     to_json(form.prompt_timeout_ms), to_json(form.credentials),
                     to_json(form.narrowings),        to_json(form.budget),
                     to_json(form.on_evasion)};
}

// What binds the session from elsewhere does not become its own, or it would outlast its origin.
// But a preset's deny rules go where its allow rules go, which are unsafe without them.
Result<std::string> own_rules_text(const FormList& kind, const api::Policy& given,
                                   const api::Policy& present, const Terms& terms) {
  const FormRules shown = texts_in_form(present.*kind.rules);
  FormRules owned;
  if (terms.own_policy) {
    owned = texts_of_rules(own_rules(terms.own_policy->settings, kind.list));
  } else {
    for (const auto& [rule, source] : present.*kind.rules) {
      if (source.starts_with(preset_source_prefix)) owned.insert(rule);
    }
  }
  // The form has a rule twice if both the session and the config have it.
  FormRules written;
  std::string text;
  for (const WrittenRule& each : given.*kind.rules) {
    std::string rule = each.rule;
    if (text.size() + rule.size() > own_policy_text_bytes)
      return fail("a session's policy has at most {} MiB", own_policy_text_bytes >> 20U);
    if (!shown.contains(rule)) {
      auto parsed = parse_rule_for(kind.list, rule, kind.name);
      if (!parsed) return pass(parsed);
      rule = describe(*parsed);
    } else if (kind.list != RuleList::allow && !owned.contains(rule)) {
      continue;
    }
    if (written.insert(rule).second) append_all(text, {"- ", rule, "\n"});
  }
  return text.empty() ? text : fmt::format("{}:\n{}", kind.name, text);
}

// Likewise a limit that is shown as the config has lowered it.
json::object own_budget(const api::Budget& given, const api::Budget& present, const Budget& own) {
  json::object budget;
  const auto add = [&](const char* name, auto api::Budget::* shown, const auto& owned) {
    if (const auto limit = given.*shown == present.*shown ? owned : given.*shown)
      budget[name] = *limit;
  };
  add("upload", &api::Budget::upload, own.upload_bytes);
  add("upload_per_host", &api::Budget::upload_per_host, own.upload_bytes_per_host);
  add("requests_per_minute", &api::Budget::requests_per_minute, own.requests_per_minute);
  add("connections", &api::Budget::connections, own.connections);
  add("tokens", &api::Budget::tokens, own.tokens);
  return budget;
}

json::array narrowed_credentials(const api::Policy& given) {
  json::array entries;
  for (const auto& name : given.credentials) {
    if (!given.narrowings || !given.narrowings->contains(name)) {
      entries.emplace_back(name);
      continue;
    }
    const CredentialNarrowing& narrowing = given.narrowings->at(name);
    json::object entry{{"name", name}};
    if (!narrowing.repositories.empty()) entry["repositories"] = to_json(narrowing.repositories);
    if (!narrowing.permissions.empty()) entry["permissions"] = to_json(narrowing.permissions);
    if (!narrowing.scopes.empty()) entry["scopes"] = to_json(narrowing.scopes);
    entries.emplace_back(std::move(entry));
  }
  return entries;
}

std::string own_settings_text(const api::Policy& given, const api::Policy& present,
                              const PolicySettings& own) {
  std::string text;
  const auto add = [&text](std::string_view key, const json::value& value) {
    append_all(text, {key, ": ", write_json(value), "\n"});
  };
  add("unlisted", to_json(given.unlisted));
  add("no_approver", to_json(given.no_approver));
  add("prompt_timeout", to_json(fmt::format("{}ms", given.prompt_timeout_ms)));
  add("on_evasion", given.on_evasion == present.on_evasion
                        ? json::value(boost::describe::enum_to_string(own.on_evasion, ""))
                        : to_json(given.on_evasion));
  add("budget", own_budget(given.budget, present.budget, own.budget));
  add("credentials", narrowed_credentials(given));
  return text;
}

// A misspelt name would leave its credential as wide as its source.
Result<> check_narrowed_names(const api::Policy& given, const api::Policy& present) {
  if (!given.narrowings || !present.narrowings) return {};
  for (const auto& entry : *given.narrowings) {
    if (!is_among(given.credentials, entry.first) && !present.narrowings->contains(entry.first))
      return fail("narrowings: '{}' is not among the `credentials`", printable(entry.first, 80));
  }
  return {};
}

// Of what the form leaves out, or adds, to no effect.
std::vector<std::string> warnings_about_form(const api::Policy& given, const api::Policy& present,
                                             const PolicySettings& own) {
  std::vector<std::string> warnings;
  for (const FormList& kind : form_lists) {
    if (kind.list == RuleList::allow) continue;
    FormRules expected = texts_in_form(given.*kind.rules);
    expected.merge(texts_in_form(written_rules(own_rules(own, kind.list))));
    const auto stays = [&](const WrittenRule& each) { return !expected.contains(each.rule); };
    const auto& rules = present.*kind.rules;
    if (const auto first = std::ranges::find_if(rules, stays); first != rules.end()) {
      warnings.push_back(
          fmt::format("{} rules of the config, and added ones, stay: {} left out, such as {} ({})",
                      kind.name, std::ranges::count_if(rules, stays), first->rule, first->source));
    }
  }
  if (texts_in_form(given.saved_answers) != texts_in_form(present.saved_answers))
    warnings.emplace_back("`saved_answers` stay as they are; 'postern approvals' removes one");
  if (given.deny_lists && to_json(given.deny_lists) != to_json(present.deny_lists))
    warnings.emplace_back("`deny_lists` stay as the config has them");
  return warnings;
}

}  // namespace

api::Policy policy_form(const Terms& terms) {
  const PolicySettings policy = terms.listed_policy();
  std::map<std::string, CredentialNarrowing> narrowings;
  if (terms.own_policy) narrowings = terms.own_policy->narrowings;
  return {
      .number = terms.session.policy_number,
      .unlisted = boost::describe::enum_to_string(policy.unlisted, ""),
      .no_approver = boost::describe::enum_to_string(policy.no_approver, ""),
      .prompt_timeout_ms = policy.prompt_timeout.count(),
      .allow = written_rules(policy.allow),
      .ask = written_rules(policy.ask),
      .deny = written_rules(policy.deny),
      .saved_answers = written_rules(terms.session.saved_answers),
      .credentials = policy.credentials,
      .budget = api::Budget{policy.budget.upload_bytes, policy.budget.upload_bytes_per_host,
                            policy.budget.requests_per_minute, policy.budget.connections,
                            policy.budget.tokens},
      .on_evasion = boost::describe::enum_to_string(policy.on_evasion, ""),
      .deny_lists = deny_lists_of(policy),
      .narrowings = std::move(narrowings),
  };
}

bool is_policy_form(const json::value& document) {
  return document.is_object() && (document.get_object().contains("number") ||
                                  document.get_object().contains("prompt_timeout_ms"));
}

Result<PolicyRevision> revise_by_form(json::value form, std::string source, const Terms& terms) {
  form.get_object().emplace("number", 0);
  auto given = read_policy_form(std::move(form));
  if (!given) return pass(given);
  const api::Policy present = policy_form(terms);
  if (auto named = check_narrowed_names(*given, present); !named) return pass(named);
  // A client that does not know of them must not widen a credential by that.
  if (!given->narrowings) given->narrowings = present.narrowings;
  const PolicySettings nothing_owned;
  const PolicySettings& own = terms.own_policy ? terms.own_policy->settings : nothing_owned;
  PolicyRevision revision{.warnings = warnings_about_form(*given, present, own)};
  const auto has_same_rules = [&](const FormList& kind) {
    return std::ranges::equal((*given).*kind.rules, present.*kind.rules, {}, &WrittenRule::rule,
                              &WrittenRule::rule);
  };
  if (settings_in_form(*given) == settings_in_form(present) &&
      std::ranges::all_of(form_lists, has_same_rules)) {
    return revision;
  }
  std::string text = own_settings_text(*given, present, own);
  for (const FormList& kind : form_lists) {
    auto rules = own_rules_text(kind, *given, present, terms);
    if (!rules) return pass(rules);
    text += *rules;
  }
  revision.text = PolicyText{std::move(text), std::move(source)};
  return revision;
}

}  // namespace postern
