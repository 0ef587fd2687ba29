#include "proxy/policy/sets/rule_set.hpp"

#include <algorithm>

#include "proxy/core/encoding.hpp"
#include "proxy/policy/sets/name_order.hpp"
#include "proxy/policy/settings_json.hpp"

namespace postern {

SharedRules SharedRules::of(RuleSetContent content) {
  auto digest = to_hex(digest_of_settings(to_json(content)));
  return {std::move(digest), std::make_shared<const RuleSet>(std::move(content))};
}

RuleSet::RuleSet(RuleSetContent content) : content_(std::move(content)) {
  index_.add(content_.rules, content_.list);
  for (const Rule& rule : content_.rules) {
    if (rule.protocol != Protocol::http) with_protocol_.push_back(rule);
    reads_content_ = reads_content_ || rule.actions;
  }
  if (!content_.deny_list) return;
  const DenyList& denied = *content_.deny_list;
  listed_ = split(denied.hosts, ' ');
  listed_.pop_back();
  listed_.shrink_to_fit();
  // Another release may have ordered them otherwise.
  if (!std::is_sorted(listed_.begin(), listed_.end(), precedes_from_end)) {
    put_in_name_order(listed_);
  }
  list_rule_ = Rule{.host = {Host::parse("deny-list.invalid").value()}, .source = denied.source};
  list_entry_ = {&*list_rule_, RuleList::deny, "deny_lists: " + denied.name, this};
}

bool RuleSet::has(const Rule& rule) const {
  return std::ranges::any_of(
      index_.find(rule.host.host, rule.host.wildcard),
      [text = describe(rule)](const IndexedRule* entry) { return entry->text == text; });
}

const SharedRules& RuleSet::in_common_with(const SharedRules& other) const {
  if (compared_with_ != other.digest) {
    RuleSetContent common{list()};
    std::ranges::copy_if(rules(), std::back_inserter(common.rules),
                         [&other](const Rule& rule) { return other->has(rule); });
    in_common_ = SharedRules::of(std::move(common));
    compared_with_ = other.digest;
  }
  return in_common_;
}

std::string_view RuleSet::listed_over(const Host& host) const {
  if (listed_.empty()) return {};
  const std::string address = host.name() == nullptr ? host.to_string() : "";
  std::string_view rest = host.name() == nullptr ? address : host.name()->to_string();
  while (!rest.empty()) {
    const auto found = std::lower_bound(listed_.begin(), listed_.end(), rest, precedes_from_end);
    if (found != listed_.end() && *found == rest) return *found;
    rest = host.name() == nullptr ? std::string_view() : split_once(rest, '.').second;
  }
  return {};
}

bool RuleSet::lists_any_below(const Host& host) const {
  return host.name() != nullptr && !names_below(listed_, host.name()->to_string()).empty();
}

}  // namespace postern
