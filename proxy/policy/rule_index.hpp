// Finds the rules for a host in a time that depends on its labels, not on the number of rules.
#pragma once

#include <unordered_map>

#include "proxy/policy/rule.hpp"

namespace postern {

enum class RuleList { allow, ask, deny, credential };

class RuleSet;

struct IndexedRule {
  const Rule* rule;
  RuleList list;
  std::string text;                    // as `describe` gives it
  const RuleSet* deny_list = nullptr;  // if it stands for a host of one

  // With no port of its own, an ask or a deny has every port, and the others 80 and 443.
  bool has_port(std::uint16_t port) const;
  // The first run of its ports that is among these.
  std::optional<PortRange> ports_among(PortRange wanted) const;
};

class RuleIndex {
 public:
  // The rules must stay where they are for as long as the index is used.
  void add(const std::vector<Rule>& rules, RuleList list);
  // Finds that set's rules too, through the set's own index. It must outlast this one.
  void include(const RuleSet& set) { included_.push_back(&set); }

  // The rules whose host covers this one, whatever their ports: its own first, then wildcards from
  // the nearest outwards. With `below`, those that cover all of `*.host`. Deny lists come last.
  std::vector<const IndexedRule*> find(const Host& host, bool below = false) const;
  // The rules of that list for any of the names below this host, or for all of them, but for no
  // other. Among them is each deny list that has such a name.
  std::vector<const IndexedRule*> find_under(const Host& host, RuleList list) const;

 private:
  using Bucket = std::vector<IndexedRule>;
  void find_own(const Host& host, bool below, std::vector<const IndexedRule*>& found) const;

  std::unordered_map<std::string_view, Bucket> names_;
  std::unordered_map<std::string_view, Bucket> wildcards_;
  std::unordered_map<std::string_view, Bucket> addresses_;  // by their 16 bytes
  std::vector<std::string_view> ordered_;  // the keys of the first two, in name order
  std::vector<const RuleSet*> included_;
};

}  // namespace postern
