// What changes in the policy of an open session: its own policy, added rules, and answers.
#pragma once

#include "app/sessions/lender.hpp"
#include "app/sessions/workspace_lender.hpp"

namespace postern {

// What `session forget` took back.
struct Forgotten {
  std::vector<Rule> allow;
  std::vector<Rule> deny;
  std::vector<Rule> answers;
  std::uint64_t policy_number = 0;

  bool is_empty() const { return allow.empty() && deny.empty() && answers.empty(); }
};

class PolicyChanges {
 public:
  PolicyChanges(SessionTable& table, const Provisions& provisions, PolicySender& sender,
                SessionSaver& saver, Lender& lender, WorkspaceLender& workspaces,
                const StateDirectory& state, ProxyWorkers& proxy);

  // Other sessions do not wait for it, though it may be long or have to ask npm.
  Task<Result<OwnPolicy>> read(PolicyText policy, std::string tenant);
  // These two give the number of the new policy. An update or an allow that fails changes nothing.
  Task<Result<std::uint64_t>> update(std::string id, OwnPolicy policy,
                                     Durability durability = Durability::power);
  Task<Result<std::uint64_t>> add_rule(std::string id, AddedAs list, Rule rule);
  Task<Result<Forgotten>> forget(std::string id, Rule rule);
  // Brings every session in line with the file of saved answers.
  Task<Result<>> reload_saved_answers();
  Task<Result<>> save_always(std::string scope, Rule rule);

 private:
  Result<> replace_policy(SupervisedSession& session, std::optional<OwnPolicy> policy,
                          const Lending& lending, Durability durability);
  Task<Result<>> replace_policy_with_broker(std::string id, std::optional<OwnPolicy> policy,
                                            Durability durability);
  void keep_restraints(RestraintsChanged changed);

  SessionTable& table_;
  const Provisions& provisions_;
  PolicySender& sender_;
  SessionSaver& saver_;
  Lender& lender_;
  WorkspaceLender& workspaces_;
  const StateDirectory& state_;
  ProxyWorkers& proxy_;
  std::uint64_t policies_asked_ = 0;
};

}  // namespace postern
