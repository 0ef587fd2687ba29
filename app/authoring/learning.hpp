// Drafts the policy that allows what a session did, and little else.
#pragma once

#include <set>

#include "app/authoring/draft.hpp"
#include "app/authoring/logged_flow.hpp"

namespace postern {

class Learner {
 public:
  void add(LoggedFlow flow);
  bool is_empty() const { return allowed_.empty() && refused_.empty() && host_ports_.empty(); }
  // `network` is the config's: an address that it opens needs no `addresses`. `kept` has the ask
  // and deny rules that the draft is to keep.
  PolicyDraft draft(const NetworkSettings& network, const PolicySettings& kept) const;

 private:
  // What is in `barred` gets no preset or wildcard, and its host only the paths that were seen.
  // Adds the rules, with those of the presets, to `whole`.
  PolicyDraft draft_around(const std::vector<const LoggedFlow*>& barred,
                           const NetworkSettings& network, PolicySettings& whole) const;

  std::map<std::string, LoggedFlow> allowed_;    // by all that a rule could tell apart
  std::map<std::string, LoggedFlow> ruled_out_;  // the requests that rules refused, likewise
  std::set<std::string> credentials_;
  std::set<std::uint16_t> host_ports_;
  std::set<std::string> refused_;  // as comments
};

}  // namespace postern
