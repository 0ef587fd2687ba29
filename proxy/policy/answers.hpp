// What people have said to a session's questions.
#pragma once

#include <vector>

#include "proxy/policy/settings.hpp"

namespace postern {

// The policy leaves it to a person.
struct Ask {
  Rule proposal;         // exactly what a yes would add; equal proposals share one question
  std::string ask_rule;  // the ask rule that matched; empty for an unlisted host
  // If the question is whether a key from the sandbox's files may go there.
  std::string key;
  std::string key_label;
};

// The answers that are one session's alone.
struct OwnAnswers {
  std::vector<Rule> hosts;     // yes to an unlisted host
  std::vector<Rule> requests;  // yes under an ask rule
  std::vector<Rule> denied;
  // Saved answers that no longer count in this session, and names that no wildcard answer covers.
  std::vector<Rule> set_aside;

  bool operator==(const OwnAnswers&) const = default;
};

class Answers {
 public:
  Answers() = default;
  explicit Answers(OwnAnswers own) : own_(std::move(own)) {}
  const OwnAnswers& own() const { return own_; }
  // Those that hold something back, which a restart must not lose.
  OwnAnswers restraints() const { return {.denied = own_.denied, .set_aside = own_.set_aside}; }

  // An answer from an earlier session. It never overrides an ask rule.
  // It takes the place of the same answer of this session, so that forgetting it reaches here too.
  void add_saved(Rule rule);
  // Drops what `add_saved` gave. This session's own answers stay.
  void forget_saved();

  // `session` or `always`. Gives the rule that was added: the proposal, or its GET and HEAD.
  // With `siblings`, an unlisted host becomes `siblings_of` it.
  Rule approve(const Ask& ask, bool read_only, bool siblings = false);
  void deny(const Ask& ask);
  // Adds what another proxy was told about the same session.
  void merge(const OwnAnswers& given);

  // Takes back every answer that `given` names, and gives those.
  std::vector<Rule> forget(const Rule& given);
  // Takes back each yes for a host that an allow rule of that index names. Such a rule overrides
  // the answer, so taking the rule away must not bring the answer back. A wildcard loses only the
  // names that the rule has.
  void yield_to(const RuleIndex& rules);

 private:
  friend class Policy;

  // For a yes to an unlisted host. A wildcard stops at a public suffix, and at what is set aside.
  bool reaches(const Rule& answer, const Destination& destination) const;
  template <class Test>
  std::vector<Rule> take_back_hosts(const Test& unwanted);

  OwnAnswers own_;
  std::vector<Rule> saved_;
};

// `*.example.com` for `a.example.com`, with the same port. Nothing for an address, or if strangers
// can register names right below that parent.
std::optional<HostPattern> siblings_of(const HostPattern& host);

// A bare host stands for every answer about it, and with a port for those that cover that port.
bool names_answer(const Rule& given, const Rule& answer);

}  // namespace postern
