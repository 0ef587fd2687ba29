// How a policy's own rules judge one attempt. Only `Policy` uses it.
#pragma once

#include <algorithm>

#include "proxy/policy/llm_rules.hpp"
#include "proxy/policy/path.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {

// Joins the decisions about two things that one request does. One question asks about both.
void tighten(Decision& decision, Decision other);

class Policy::Evaluation {
 public:
  Evaluation(const Policy& policy, const Attempt& attempt, const Answers& answers, Consent consent)
      : unlisted_(policy.settings_.unlisted),
        attempt_(attempt),
        destination_(attempt.destination),
        answers_(answers),
        consent_(consent),
        rules_(policy.index_.find(attempt.destination.host)),
        protocol_(attempt.protocol) {
    std::erase_if(rules_,
                  [&](const IndexedRule* entry) { return !entry->has_port(destination_.port); });
  }

  Decision of_connection();

  // Each of its actions must pass.
  Decision of_request();
  std::optional<Language> language_to_read();
  bool names(const Action& action) { return llm_rules().names(action); }

 private:
  Decision of_action();
  LlmRules llm_rules() { return {rules_, path()}; }

  // Whatever its body says.
  bool could_be_allowed();
  Decision learned();
  bool is_request() const { return !attempt_.method.empty(); }

  const PathReadings& path();

  template <class Test>
  const IndexedRule* first(RuleList list, const Test& test) const {
    for (const auto* entry : rules_) {
      if (entry->list == list && test(*entry->rule)) return entry;
    }
    return nullptr;
  }

  const IndexedRule* first(RuleList list) const {
    return first(list, [](const Rule& /*rule*/) { return true; });
  }

  // Only of an attempt that has content.
  std::string_view repository() const { return attempt_.content->repository; }

  // GraphQL can be asked to write with GET. What was not read as GraphQL, where a rule says that it
  // is spoken, could be such a write.
  bool could_write_by_reading();
  bool covers_method(const Rule& rule);
  bool covers_head(const Rule& rule);

  // Whether an allow rule is about this endpoint, whatever the request does there.
  bool reaches(const Rule& rule);

  // As an allow rule or an answer must.
  bool covers(const Rule& rule);

  // Whether the rule would have to know what the request does, and can't.
  bool is_blind(const Rule& rule);

  // As an ask or a deny rule does.
  bool catches(const Rule& rule);
  const IndexedRule* covering_allow();

  // The rule or credential with the nearest host that names one chooses it.
  std::optional<Protocol> login_protocol() const;

  // The rule that leaves this connection uninspected, if one does. The rules with the nearest host
  // choose, and among them `tls` beats `tcp`, which beats the default. A login is passed
  // over only for a nearer host, and only if no ask or deny rule needs to see inside it.
  const IndexedRule* tunnel_rule() const;

  // Only allow rules open addresses, whatever led to the grant.
  Grant grant(Reason reason, std::string rule);

  // Nobody is asked about an address that no answer could open.
  std::optional<Refusal> closed_literal() const;

  // A rule with a login needs its port, even 443.
  HostPattern advised_host() const;
  Rule host_proposal() const;
  bool was_denied(const Rule& proposal) const;
  Decision under_ask_rule(const IndexedRule& ask);
  std::string own_path_pattern() const;

  // One git command takes several requests, so its repository stands for method and path.
  void narrow_to_action(Rule& rule) const;

  // For a request that is in the language of an allow rule that does not cover it.
  std::optional<Refusal> outside_of_scope();
  Refusal unnamed_under(const IndexedRule& entry) const;
  std::string described_action() const;

  // Answers don't count here: an old one must not widen what the config has since narrowed.
  Decision outside_of(const IndexedRule& narrow);

  // A rule like `narrow` that allows this request.
  std::string widening_of(const Rule& narrow);
  Decision of_unlisted();
  Refusal not_listed(std::string suggestion) const;
  Refusal unread_under(const IndexedRule& entry) const;
  Refusal denied_by(const IndexedRule& deny) const;
  Refusal denied_by_answer(const std::string& ask_rule) const;
  Refusal ambiguous_under(const IndexedRule& entry) const;

  Unlisted unlisted_;
  const Attempt& attempt_;
  const Destination& destination_;
  const Answers& answers_;
  Consent consent_;
  std::vector<const IndexedRule*> rules_;  // for this host and port, the nearest host first
  Protocol protocol_;
  std::optional<PathReadings> path_;
  const Action* action_ = nullptr;  // the one being judged, if the request has any
};

}  // namespace postern
