// Holds the values of the keys in a sandbox's files, and lends the proxy those that may go
// somewhere.
#pragma once

#include "app/children/proxy_workers.hpp"
#include "app/state/saved_answers.hpp"
#include "proxy/ipc/workspace_messages.hpp"
#include "sandbox-glue/secrets/binding.hpp"

namespace postern {

class WorkspaceLender {
 public:
  WorkspaceLender(const StateDirectory& state, ProxyWorkers& proxy);

  // Keeps the proxy in step with the secrets until it is cancelled. `given` is as for `WatchList`.
  Task<> follow(std::string session_id, view::ProjectSecrets& secrets, std::string given);
  // Somebody has said yes to a question about it. Gives the scope for an `always`, or nothing if
  // the session has no such key.
  std::string release(const std::string& session_id, const std::string& key);
  void adopt_answers(const std::vector<SavedAnswer>& saved);

 private:
  struct Workspace {
    view::Path project;
    std::multimap<std::string, std::string> former_scopes;
    std::vector<view::BoundKey> keys;
    SecretPrints watched;
    std::set<std::string> released;

    std::string scope_of(const std::string& key) const { return view::scope_of_key(key, project); }
  };

  void send(const std::string& session_id, Workspace& workspace,
            const std::vector<SavedAnswer>& saved);
  Task<Result<Lease>> lend(LeaseWorkspaceKey request);

  const StateDirectory& state_;
  ProxyWorkers& proxy_;
  std::map<std::string, Workspace> by_session_;  // only `run` has one, for as long as it lasts
};

}  // namespace postern
