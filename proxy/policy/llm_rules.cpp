#include "proxy/policy/llm_rules.hpp"

#include <algorithm>

#include "proxy/policy/matching.hpp"

namespace postern {

bool LlmRules::are_among(Rules rules) {
  return std::ranges::any_of(rules, [](const IndexedRule* entry) { return has_llm(*entry->rule); });
}

template <class Test>
const IndexedRule* LlmRules::first(const Test& test) const {
  for (const auto* entry : rules_) {
    if (has_llm(*entry->rule) && test(entry->list, *entry->rule)) return entry;
  }
  return nullptr;
}

const IndexedRule* LlmRules::reader() const {
  return first([this](RuleList /*list*/, const Rule& rule) { return could_speak(rule, path_); });
}

bool LlmRules::names(const Action& action) const {
  const auto naming = [&](RuleList list, const Rule& rule) {
    return list == RuleList::allow && (rule.paths.empty() || path_.always_matches(rule.paths)) &&
           rule.actions->names.contains(action.verb == Verb::model ? "models" : "tools") &&
           scope_allows(*rule.actions, "", action);
  };
  return first(naming) != nullptr;
}

const IndexedRule* LlmRules::limit_on(const Action& action) const {
  const auto lists_models = [this](RuleList list, const Rule& rule) {
    return list == RuleList::allow && rule.actions->names.contains("models") &&
           could_speak(rule, path_);
  };
  const IndexedRule* limit = nullptr;
  if (action.verb == Verb::unconfined_tool) limit = reader();
  if (action.verb == Verb::model) limit = first(lists_models);
  return limit == nullptr || names(action) ? nullptr : limit;
}

bool was_read_as_llm(const Attempt& attempt) {
  const auto& content = attempt.content;
  return content && content->language == Language::llm && !content->fault;
}

}  // namespace postern
