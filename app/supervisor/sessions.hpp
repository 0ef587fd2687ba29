// The open sessions, and the config that they live under. Keeps the proxy, the broker and the disk
// in step with both.
#pragma once

#include "app/supervisor/proxy_workers.hpp"
#include "app/supervisor/session_events.hpp"
#include "app/supervisor/session_store.hpp"
#include "app/supervisor/tenant_credentials.hpp"
#include "proxy/session/shared_listener_messages.hpp"

namespace postern {

enum class EndCause { ended, expired, sandbox_gone, evasion, daemon_stopped };
BOOST_DESCRIBE_ENUM(EndCause, ended, expired, sandbox_gone, evasion, daemon_stopped)

// The wall clock runs on while the host sleeps, and the loop's does not.
Task<> wall_time_reached(WallTime time);

// Changes are made one at a time.
class Sessions {
 public:
  Sessions(Config config, const StateDirectory& state, ProxyWorkers& proxy, Channel& broker);

  const Config& config() const { return config_; }
  // With only the credentials that this tenant's sessions may name.
  Config config_for(const std::string& tenant) const;
  SessionEvents& events() { return events_; }
  const std::map<std::string, SupervisedSession>& by_id() const { return sessions_; }
  const SupervisedSession* find(const std::string& id) const;
  const SupervisedSession* find_by_name(std::string_view name) const;
  PolicySettings policy_of(const SupervisedSession& session) const;
  // Null if the session may not have it.
  const CredentialConfig* find_credential(const SupervisedSession& session,
                                          const std::string& name) const;

  Task<Result<>> configure_proxy();
  Task<Result<>> reload(Config config);
  // For a listener on the host that is no session's, and that no sandbox may reach either.
  void add_own_socket(const Endpoint& endpoint);

  // These say what is wrong with a request itself, which `open` and `update` would refuse too.
  Result<> check(const SessionRequest& request) const;
  Result<OwnPolicy> read_policy(PolicyText policy, const std::string& tenant) const;

  Task<Result<OpenedSession>> open(SessionRequest request);
  // Opens the stored sessions, and the one that `serve`'s flags ask for. Only that one must
  // succeed.
  Task<Result<>> resume_all(std::optional<SessionRequest> from_flags);
  // Gives the number of the new policy.
  Task<Result<std::uint64_t>> update(
      std::string id, PolicyText policy,
      SessionStore::Durability durability = SessionStore::Durability::power);
  Task<Result<>> set_frozen(std::string id, bool frozen, std::string by);
  // Ending the latest to have ended gives its summary again: `run` ends its session when the
  // command exits, whether or not `session end` came first.
  Task<Result<SessionSummary>> end(std::string id, EndCause cause = EndCause::ended);
  // Finishes once that session is no longer open.
  Task<> ended(std::string id);
  // From now on nothing new is let in. Finishes when the open flows are over.
  Task<> drain();
  bool is_closing() const { return closing_; }
  // The stored ones stay stored.
  Task<> end_all();
  Channel& broker() { return broker_; }

  // Gives the number of the new policy.
  Task<Result<std::uint64_t>> add_rule(std::string id, AddedAs list, Rule rule);
  Task<Result<>> save(std::string scope, Rule rule);
  // Brings every session in line with the file of saved answers.
  Task<Result<>> reload_saved_answers();

  const TenantCredentials& tenants() const { return tenants_; }
  // Registers, replaces or, with no definition, removes it. That tenant's sessions follow.
  Task<Result<>> set_tenant_credential(std::string tenant, std::string name,
                                       std::optional<json::value> definition);

  // With no id, of every session that this process has had.
  Task<Result<SessionUsage>> usage(std::optional<std::string> id);
  Task<Result<std::vector<Hostname>>> names_of(std::string id);

  // For a listener that sessions share.
  Task<Result<Done>> adopt_client(AdoptClient message, UniqueFd socket);
  void drop_clients(const std::string& id);
  void log_turned_away(const ClientsTurnedAway& message);

 private:
  // The right to change sessions. Its holder may keep references to them while it waits.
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

  static std::unexpected<Error> no_session(std::string_view id);
  Task<Turn> take_turn();

  // Takes the newcomer only if it succeeds.
  Task<Result<>> admit(SupervisedSession& newcomer, Admission admission);
  Task<Result<>> introduce(SupervisedSession& session, Admission admission);
  Task<Result<>> resume(SupervisedSession& session);
  Task<Result<>> resume_with_flags(SupervisedSession session,
                                   std::optional<SessionRequest>& from_flags);
  Task<Result<SessionSummary>> dismiss(std::string id, EndCause cause);
  Task<> end_leases(std::string id);
  Task<> end_when(Task<> due, std::string id, EndCause cause);
  Task<> end_unasked(std::string id, EndCause cause);

  Task<Result<>> configure_proxy_in_turn();
  Task<Result<>> configure_credentials();
  Task<Result<>> send_policies();
  Task<Result<>> enable_credentials(SupervisedSession& session, bool check_sources = true);
  Task<Result<>> send_policy(SupervisedSession& session);
  Task<Result<>> send_saved_answers();
  std::vector<SessionCredential> credentials_of(const SupervisedSession& session) const;
  Result<> store_change(const SupervisedSession& session, SessionStore::Durability durability);
  void react_to(const EvasionSeen& seen);
  void publish(std::string_view event, const SupervisedSession& session, json::object data);

  Config config_;
  const StateDirectory& state_;
  ProxyWorkers& proxy_;
  Channel& broker_;
  Sealer sealer_;
  SessionStore store_{state_, sealer_};
  TenantCredentials tenants_{state_, sealer_};
  SessionEvents events_;
  std::map<std::string, SupervisedSession> sessions_;
  std::vector<Endpoint> other_own_sockets_;
  std::optional<std::pair<std::string, SessionSummary>> last_ended_;
  SessionUsage ended_usage_;
  bool closing_ = false;
  bool changing_ = false;
  Signal change_ended_;
  Jobs jobs_;
};

}  // namespace postern
