// Rules that many sessions have in common. A set is indexed once and never changes, so copying a
// policy that has one, or sending that policy to the proxy, costs nothing for each of its rules.
#pragma once

#include <memory>

#include "proxy/core/ensure.hpp"
#include "proxy/policy/rule_index.hpp"

namespace postern {

// Hosts that are denied on every port, each with all the names below it.
struct DenyList {
  std::string name;    // as a denial gives it
  std::string source;  // where the config names it
  std::string hosts;   // in name order, with a space after each
};

// All that a set is made from.
struct RuleSetContent {
  RuleList list = RuleList::deny;
  std::vector<Rule> rules;
  std::optional<DenyList> deny_list;  // in place of rules
};

class RuleSet;

// Names a set. Only the digest travels in a message, so one that has arrived has no set until
// `RuleSetReceiver` has resolved it.
struct SharedRules {
  std::string digest;
  std::shared_ptr<const RuleSet> set;

  static SharedRules of(RuleSetContent content);
  const RuleSet* operator->() const {
    ensure(set != nullptr, "a rule set is resolved before it is used");
    return set.get();
  }
  bool operator==(const SharedRules& other) const { return digest == other.digest; }
};

class RuleSet {
 public:
  explicit RuleSet(RuleSetContent content);
  RuleSet(const RuleSet&) = delete;
  RuleSet& operator=(const RuleSet&) = delete;

  const RuleSetContent& content() const { return content_; }
  RuleList list() const { return content_.list; }
  const std::vector<Rule>& rules() const { return content_.rules; }
  const std::optional<DenyList>& deny_list() const { return content_.deny_list; }
  // Of its rules, or of its list's hosts.
  std::size_t size() const { return rules().size() + listed_.size(); }

  const RuleIndex& index() const { return index_; }
  // Those of its rules whose protocol is not HTTP.
  const std::vector<Rule>& rules_with_protocol() const { return with_protocol_; }
  bool reads_content() const { return reads_content_; }
  // Whether it has this rule, wherever that was written.
  bool has(const Rule& rule) const;
  // The rules that the other has too. The result is kept, since each session asks in turn, so only
  // one thread may call this.
  const SharedRules& in_common_with(const SharedRules& other) const;

  // The host of its deny list that covers this one; empty if there is none.
  std::string_view listed_over(const Host& host) const;
  bool lists_any_below(const Host& host) const;
  // Stands for each host of its deny list, as a rule that has no port and no other key.
  const IndexedRule& list_entry() const { return list_entry_; }

 private:
  RuleSetContent content_;
  RuleIndex index_;
  std::vector<Rule> with_protocol_;
  bool reads_content_ = false;
  std::vector<std::string_view> listed_;
  std::optional<Rule> list_rule_;
  IndexedRule list_entry_{};
  mutable std::string compared_with_;
  mutable SharedRules in_common_;
};

}  // namespace postern
