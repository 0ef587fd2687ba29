// What the rules with `llm` say about a request. Unlike the other keys, `llm` holds whichever rule
// allows the request. Or else a rule that opens more of a provider's paths, or one more tool, would
// undo a preset and a list of models.
#pragma once

#include <span>

#include "proxy/policy/path.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {

// A view of the rules for one host and port, the nearest host first, and of one path.
class LlmRules {
 public:
  using Rules = std::span<const IndexedRule* const>;

  LlmRules(Rules rules, const PathReadings& path) : rules_(rules), path_(path) {}
  static bool are_among(Rules rules);

  // The rule because of which the request must be read, if there is one.
  const IndexedRule* reader() const;
  // Whether an allow rule for this path names the action.
  bool names(const Action& action) const;
  // The rule because of which the action passes only if it is named, unless it is.
  const IndexedRule* limit_on(const Action& action) const;

 private:
  template <class Test>
  const IndexedRule* first(const Test& test) const;

  Rules rules_;
  const PathReadings& path_;
};

bool was_read_as_llm(const Attempt& attempt);

}  // namespace postern
