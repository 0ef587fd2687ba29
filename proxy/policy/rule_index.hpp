// Finds the rules for a host in a time that depends on its labels, not on the number of rules.
#pragma once

#include <unordered_map>

#include "proxy/policy/rule.hpp"

namespace postern {

enum class RuleList { allow, ask, deny, credential };

struct IndexedRule {
  const Rule* rule;
  RuleList list;
  std::string text;  // as `describe` gives it

  // With no port of its own, an ask or a deny has every port, and the others 80 and 443.
  bool has_port(std::uint16_t port) const;
  // The first run of its ports that is among these.
  std::optional<PortRange> ports_among(PortRange wanted) const;
};

class RuleIndex {
 public:
  // The rules must stay where they are for as long as the index is used.
  void add(const std::vector<Rule>& rules, RuleList list);

  // The rules whose host covers this one, whatever their ports: its own first, then wildcards from
  // the nearest outwards. With `below`, those that cover all of `*.host`.
  std::vector<const IndexedRule*> find(const Host& host, bool below = false) const;

 private:
  using Bucket = std::vector<IndexedRule>;
  std::unordered_map<std::string_view, Bucket> names_;
  std::unordered_map<std::string_view, Bucket> wildcards_;
  std::unordered_map<std::string_view, Bucket> addresses_;  // by their 16 bytes
};

}  // namespace postern
