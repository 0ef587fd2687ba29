// Drafts the policy that allows what a session did, and little else.
#pragma once

#include <set>

#include "app/authoring/draft.hpp"
#include "app/authoring/logged_flow.hpp"

namespace postern {

class Learner {
 public:
  void add(LoggedFlow flow);
  bool is_empty() const { return allowed_.empty() && refused_.empty(); }
  // `network` is the config's: an address that it opens needs no `addresses`.
  PolicyDraft draft(const NetworkSettings& network) const;

 private:
  std::map<std::string, LoggedFlow> allowed_;  // by all that a rule could tell apart
  std::set<std::string> credentials_;
  std::set<std::string> refused_;  // as comments
};

}  // namespace postern
