// The open sessions, and the config that they live under. Keeps the proxy, the broker and the disk
// in step with both.
#pragma once

#include <set>

#include "app/children/proxy_workers.hpp"
#include "app/sessions/session_events.hpp"
#include "app/sessions/session_request.hpp"
#include "app/state/session_store.hpp"
#include "app/state/tenant_credentials.hpp"
#include "proxy/ipc/shared_listener_messages.hpp"

namespace postern {

enum class EndCause { ended, expired, sandbox_gone, evasion, daemon_stopped };
BOOST_DESCRIBE_ENUM(EndCause, ended, expired, sandbox_gone, evasion, daemon_stopped)

// What `session forget` took back.
struct Forgotten {
  std::vector<Rule> allow;
  std::vector<Rule> deny;
  std::vector<Rule> answers;
  std::uint64_t policy_number = 0;

  bool is_empty() const { return allow.empty() && deny.empty() && answers.empty(); }
};

struct CredentialRevocation {
  std::vector<std::string> sessions;          // the names of those that had it enabled
  std::optional<std::string> issuer_failure;  // why a token may still be alive
};

// Changes that need the broker take turns. Those that take something away wait for the proxy alone,
// and for the disk only once they are in effect. So a session may change or end during any wait,
// and its state must be fit to send at every moment.
class Sessions {
 public:
  using Durability = SessionStore::Durability;

  Sessions(Config config, const StateDirectory& state, ProxyWorkers& proxy, Channel& broker,
           pid_t broker_pid);

  const Config& config() const { return config_; }
  // With only the credentials that this tenant's sessions may name.
  Config config_for(const std::string& tenant) const;
  SessionEvents& events() { return events_; }
  const std::map<std::string, SupervisedSession>& by_id() const { return sessions_; }
  const SupervisedSession* find(const std::string& id) const;
  const SupervisedSession* find_by_name(std::string_view name) const;
  const std::map<std::string, std::shared_ptr<FailedSession>>& failed() const { return failed_; }
  const FailedSession* find_failed(std::string_view id_or_name) const;
  PolicySettings policy_of(const SupervisedSession& session) const;

  Task<Result<>> configure_proxy();
  Task<Result<>> reload(Config config);
  // For a listener on the host that is no session's, and that no sandbox may reach either.
  void add_own_socket(const Endpoint& endpoint);

  // Other sessions do not wait for it, though it may be long or have to ask npm.
  Task<Result<OwnPolicy>> read_policy(PolicyText policy, std::string tenant);

  Task<Result<OpenedSession>> open(SessionRequest request);
  // Opens the stored sessions, and the one that `serve`'s flags ask for. Only that one must
  // succeed.
  Task<Result<>> resume_all(std::optional<SessionRequest> from_flags);
  // Ending the latest to have ended gives its summary again: `run` ends its session when the
  // command exits, whether or not `session end` came first. It ends a failed one too.
  Task<Result<SessionSummary>> end(std::string id, EndCause cause = EndCause::ended);
  // Finishes once that session is no longer open.
  Task<> ended(std::string id);
  // From now on nothing new is let in. Finishes when the open flows are over.
  Task<> drain();
  bool is_closing() const { return closing_; }
  // The stored ones stay stored.
  Task<> end_all();

  // These two give the number of the new policy. An update or an allow that fails changes nothing.
  Task<Result<std::uint64_t>> update(std::string id, OwnPolicy policy,
                                     Durability durability = Durability::power);
  Task<Result<std::uint64_t>> add_rule(std::string id, AddedAs list, Rule rule);
  Task<Result<Forgotten>> forget(std::string id, Rule rule);
  // A failed session that is frozen comes back so.
  Task<Result<>> set_frozen(std::vector<std::string> ids, bool frozen, std::string by);
  Task<Result<>> save(std::string scope, Rule rule);
  // Brings every session in line with the file of saved answers.
  Task<Result<>> reload_saved_answers();

  const TenantCredentials& tenants() const { return tenants_; }
  // That tenant's sessions follow.
  Task<Result<>> put_tenant_credential(std::string tenant, std::string name,
                                       json::value definition);
  Task<Result<>> remove_tenant_credential(std::string tenant, std::string name);
  // From that tenant's sessions, for their life. With no tenant, it is the config's credential that
  // goes or, if that has none of the name, every tenant's.
  Task<Result<CredentialRevocation>> revoke(std::string name, std::optional<std::string> tenant);

  // With no id, of every session that this process has had.
  Task<Result<SessionUsage>> usage(std::optional<std::string> id);
  Task<Result<std::vector<Hostname>>> names_of(std::string id);

  // For a listener that sessions share.
  Task<Result<Done>> adopt_client(AdoptClient message, UniqueFd socket);
  void drop_clients(const std::string& id);
  void log_turned_away(const ClientsTurnedAway& message);

 private:
  // The right to tell the broker what it may lend, and the proxy its settings.
  class Turn {
   public:
    explicit Turn(Sessions& owner) : owner_(&owner) { owner.changing_ = true; }
    Turn(Turn&& other) noexcept : owner_(std::exchange(other.owner_, nullptr)) {}
    ~Turn();

   private:
    Sessions* owner_;
  };
  // What the proxy takes over when a session opens.
  struct Admission {
    std::vector<Exit> exits;
    std::vector<Hostname> names;
    LedgerFile ledger = LedgerFile::none;
    UniqueFd ledger_file;
  };
  // What a session's credentials follow from. These may be ones that it is about to get.
  struct Terms {
    const Config& config;
    const std::optional<OwnPolicy>& own_policy;

    const PolicySettings& settings() const {
      return own_policy ? own_policy->settings : config.policy;
    }
  };
  // What the broker has agreed to lend to one session.
  struct Lending {
    std::map<std::string, std::string> placeholders;  // by credential
    std::set<std::string> of_tenant;
  };
  using Lendings = std::map<std::string, Lending>;  // by session
  // What a change that needs the broker takes from sessions ahead of itself, if the broker stalls.
  struct Precaution : detail::ListHook {
    std::function<bool(const SupervisedSession&)> concerns;
    std::function<void(const SupervisedSession&, PolicySettings&, HeldCredentials&)> take;
  };

  static std::unexpected<Error> no_session(std::string_view id);
  // Runs them at once, to their ends. Gives the first failure.
  static Task<Result<>> all_at_once(std::vector<Task<Result<>>> tasks);
  Task<Turn> take_turn();
  std::vector<std::string> ids_where(
      const std::function<bool(const SupervisedSession&)>& chosen) const;
  void publish(std::string_view event, const SupervisedSession& session, json::object data);

  // sessions.cpp
  Task<Result<>> configure_proxy_for(const Config& config);
  Task<Result<>> configure_proxy_in_turn();
  // A session that has ended is no failure.
  Task<Result<>> send_policy(std::string id);

  PolicySettings policy_under(const SupervisedSession& session, Terms terms) const;

  // session_reload.cpp
  Task<Result<>> reload_in_turn(Config config);
  Task<Result<Lendings>> prepare_for(const Config& config);
  Task<Result<>> follow_config(Lendings lendings);

  // session_precautions.cpp
  Task<Result<>> with_precaution(Precaution precaution, Task<Result<>> change);
  Task<> take_when_broker_stalls(Precaution& precaution);
  Task<> send_policies(const Precaution& precaution);
  // Leaves only what those terms would give too.
  void narrow_to(Terms terms, const SupervisedSession& session, PolicySettings& policy,
                 HeldCredentials& held) const;

  // session_saving.cpp
  Result<> save_now(const SupervisedSession& session, Durability durability);
  // For a change that is in effect. What can't be saved now is saved later.
  Result<> store_change(const std::string& id, Durability durability);
  Task<> save_until_saved();
  // Sends the policies at once, and then stores them.
  Task<Result<>> enforce(std::vector<std::string> ids);

  // session_changes.cpp
  bool needs_broker(const SupervisedSession& session, const std::optional<OwnPolicy>& policy) const;
  Result<> replace_policy(SupervisedSession& session, std::optional<OwnPolicy> policy,
                          const Lending& lending, Durability durability);
  Task<Result<>> replace_policy_with_broker(std::string id, std::optional<OwnPolicy> policy,
                                            Durability durability);
  Task<Result<>> send_frozen(std::string id, bool frozen, std::string by);
  Result<> store_frozen(const std::string& id);
  void react_to(const EvasionSeen& seen);
  void keep_restraints(RestraintsChanged changed);

  // session_credentials.cpp
  Terms terms_of(const SupervisedSession& session) const { return {config_, session.own_policy}; }
  // Null if the session may not have it.
  const CredentialConfig* find_credential(const SupervisedSession& session, Terms terms,
                                          const std::string& name) const;
  std::vector<std::string> wanted_credentials(const SupervisedSession& session, Terms terms) const;
  // In turn. Its arguments need last only until it first waits.
  Task<Result<Lending>> ask_broker(const SupervisedSession& session, Terms terms,
                                   bool check_sources);
  // Enables as much of it as the session may have now. Says whether there is something to store.
  bool take_lending(SupervisedSession& session, const Lending& lending) const;
  Task<> bring_broker_in_step(std::vector<std::string> ids);
  Task<Result<>> renew_credentials(std::string id);
  Task<Result<>> put_in_turn(std::string tenant, std::string name, json::value definition);
  bool names_credential(const SupervisedSession& session, const std::string& tenant,
                        const std::string& name) const;

  // session_lifecycle.cpp
  static Task<Result<>> open_planned_exit(SupervisedSession& session, ExitOpening opening,
                                          Admission& admission);
  // Takes the newcomer only if it succeeds.
  Task<Result<>> admit(SupervisedSession& newcomer, Admission admission);
  Result<> check_room_for(const SupervisedSession& newcomer) const;
  Task<Result<>> introduce(SupervisedSession& newcomer, Admission admission);
  Task<Result<SessionSummary>> dismiss(std::string id, EndCause cause);
  Task<> end_leases(std::string id);
  Task<> end_when(Task<> due, std::string id, EndCause cause);
  Task<> end_unasked(std::string id, EndCause cause);

  // session_return.cpp
  Task<Result<>> read_again(FailedSession& stored) const;
  Task<Result<>> resume(std::shared_ptr<FailedSession> stored);
  Task<> retry_failed();
  Result<> store_failed(const FailedSession& stored);
  Result<> end_failed(const std::string& id, EndCause cause);

  Config config_;
  const StateDirectory& state_;
  ProxyWorkers& proxy_;
  Channel& broker_;
  pid_t broker_pid_;
  Sealer sealer_;
  SessionStore store_{state_, sealer_};
  TenantCredentials tenants_{state_, sealer_};
  SessionEvents events_;
  std::map<std::string, SupervisedSession> sessions_;
  std::map<std::string, std::shared_ptr<FailedSession>> failed_;
  std::map<std::string, std::vector<Endpoint>> ending_;  // to the listeners that may still be open
  std::set<std::string> unsaved_;
  std::vector<Endpoint> other_own_sockets_;
  std::optional<std::pair<std::string, SessionSummary>> last_ended_;
  detail::HookList<Precaution> precautions_;
  std::uint64_t policies_asked_ = 0;
  std::uint64_t reloads_asked_ = 0;
  std::uint64_t latest_reload_ = 0;
  bool closing_ = false;
  bool changing_ = false;
  Signal change_ended_;
  Signal session_left_;
  Signal save_failed_;
  Jobs jobs_;
};

}  // namespace postern
