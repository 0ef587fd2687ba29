// The open sessions, and the config that they live under. Keeps the proxy and the broker in step
// with both.
#pragma once

#include "app/supervisor/state_directory.hpp"
#include "app/supervisor/supervisor.hpp"

namespace postern {

struct SupervisedSession {
  std::string id;
  std::string name;
  std::map<std::string, std::string> details;
  WallTime started;
  std::string proxy_url;
  std::optional<Secret> proxy_password;
  std::vector<Endpoint> host_listeners;
  std::string approval_scope;
  std::string tenant;
  std::map<std::string, std::string> labels;
  std::optional<WallTime> expires;
  std::optional<ExitPlan> exit;
  bool opens_any_address = false;

  std::optional<OwnPolicy> own_policy;  // none: the config's, whichever that is at the time
  // Laid over that policy.
  std::vector<Rule> added_allow;
  std::vector<Rule> added_deny;
  std::vector<Rule> saved_answers;
  std::map<std::string, std::string> placeholders;  // by credential
  std::uint64_t policy_number = 1;

  std::unique_ptr<ExitKeeper> keeper;
  std::unique_ptr<Jobs> watchers;  // for its expiry, and for its sandbox to go
};

enum class AddedAs { allow, deny };

// Changes are made one at a time.
class Sessions {
 public:
  Sessions(Config config, const StateDirectory& state, Channel& proxy, Channel& broker);

  const Config& config() const { return config_; }
  const std::map<std::string, SupervisedSession>& by_id() const { return sessions_; }
  const SupervisedSession* find(const std::string& id) const;
  const SupervisedSession* find_by_name(std::string_view name) const;
  PolicySettings policy_of(const SupervisedSession& session) const;

  Task<Result<>> configure_proxy();
  Task<Result<>> reload(Config config);

  // These say what is wrong with a request itself, which `open` and `update` would refuse too.
  Result<> check(const SessionRequest& request) const;
  Result<OwnPolicy> read_policy(PolicyText policy) const;

  Task<Result<OpenedSession>> open(SessionRequest request);
  // Gives the number of the new policy.
  Task<Result<std::uint64_t>> update(std::string id, PolicyText policy);
  // Ending the latest to have ended gives its summary again: `run` ends its session when the
  // command exits, whether or not `session end` came first.
  Task<Result<SessionSummary>> end(std::string id);
  // Finishes once that session is no longer open.
  Task<> ended(std::string id);
  Task<> end_all();

  // Gives the number of the new policy.
  Task<Result<std::uint64_t>> add_rule(std::string id, AddedAs list, Rule rule);
  Task<Result<>> save(std::string scope, Rule rule);
  // Brings every session in line with the file of saved answers.
  Task<Result<>> reload_saved_answers();

 private:
  class Turn;
  Task<Turn> take_turn();

  Task<Result<>> configure_credentials();
  Task<Result<>> send_policies();
  Task<Result<OpenedSession>> admit(SessionRequest request);
  Task<Result<>> introduce(SupervisedSession& session, std::vector<Exit> exits);
  Task<Result<>> enable_credentials(SupervisedSession& session);
  Task<Result<>> send_policy(SupervisedSession& session);
  Task<Result<>> send_saved_answers();
  Task<> end_leases(std::string id);
  Task<> end_when(Task<> due, std::string id);
  Task<> end_unasked(std::string id);
  std::vector<SessionCredential> credentials_of(const SupervisedSession& session) const;

  Config config_;
  const StateDirectory& state_;
  Channel& proxy_;
  Channel& broker_;
  std::map<std::string, SupervisedSession> sessions_;
  std::optional<std::pair<std::string, SessionSummary>> last_ended_;
  bool changing_ = false;
  Signal change_ended_;
  Jobs jobs_;
};

}  // namespace postern
