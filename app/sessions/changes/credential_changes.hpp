// Credentials that come or go under open sessions: a tenant's, and any that is revoked.
#pragma once

#include "app/sessions/lender.hpp"

namespace postern {

struct CredentialRevocation {
  std::vector<std::string> sessions;          // the names of those that had it enabled
  std::optional<std::string> issuer_failure;  // why a token may still be alive
};

class CredentialChanges {
 public:
  CredentialChanges(SessionTable& table, Provisions& provisions, PolicySender& sender,
                    SessionSaver& saver, Lender& lender, Channel& broker,
                    Predecessors& predecessors)
      : table_(table),
        provisions_(provisions),
        sender_(sender),
        saver_(saver),
        lender_(lender),
        broker_(broker),
        predecessors_(predecessors) {}

  // That tenant's sessions follow.
  Task<Result<>> put(std::string tenant, std::string name, json::value definition);
  Task<Result<>> remove(std::string tenant, std::string name);
  // From that tenant's sessions, for their life. With no tenant, it is the config's credential that
  // goes or, if that has none of the name, every tenant's.
  Task<Result<CredentialRevocation>> revoke(std::string name, std::optional<std::string> tenant);

 private:
  Task<Result<>> put_in_turn(std::string tenant, std::string name, json::value definition);
  bool names_credential(const SupervisedSession& session, const std::string& tenant,
                        const std::string& name) const;

  SessionTable& table_;
  Provisions& provisions_;
  PolicySender& sender_;
  SessionSaver& saver_;
  Lender& lender_;
  Channel& broker_;
  Predecessors& predecessors_;
};

}  // namespace postern
