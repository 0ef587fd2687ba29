// One sandbox: its policy, its answers, and its open flows.
#pragma once

#include "proxy/io/relay.hpp"
#include "proxy/net/dial/dialer.hpp"
#include "proxy/net/http/parting.hpp"
#include "proxy/session/audit_log.hpp"
#include "proxy/session/audit_quota.hpp"
#include "proxy/session/name_table.hpp"
#include "proxy/session/questions.hpp"
#include "proxy/session/spending.hpp"
#include "proxy/session/unmet_attempts.hpp"
#include "proxy/session/workspace_secrets.hpp"

namespace postern {

class Flow;
struct AmendSession;
struct WorkerFigures;

// What the sessions of one loop share.
struct SessionServices {
  AuditLog& audit;
  Channel& supervisor;
  const std::shared_ptr<Dialer>& dialer;  // replaced when the config is reloaded
};

// Untrusted text as the log has it: printable ASCII, and at most `limits::logged_path_bytes`.
std::string logged_path(std::string_view untrusted);

// Without what only a serving proxy knows, such as the open flows.
SessionUsage usage_in(Ledger& ledger);

// A credential or a workspace key for which an origin issued a token.
struct Earner {
  std::string credential;
  Destination issuer;

  bool operator==(const Earner&) const = default;
};

// It must outlive its flows.
class Session {
 public:
  using Credentials = std::vector<SessionCredential>;

  Session(const OpenSession& opening, SessionServices services, Ledger ledger);
  ~Session();

  const std::string& id() const { return id_; }
  const std::string& name() const { return name_; }
  const Policy& policy() const { return *policy_; }
  // A retiring proxy follows its successor's policies, which that one numbers.
  std::uint64_t policy_number() const {
    return duty_ == Duty::retiring ? ledger_.counts().policy_number.load() : policy_number_;
  }
  const std::shared_ptr<const Credentials>& credentials() const { return credentials_; }
  const WorkspaceSecrets& workspace() const { return workspace_; }
  const std::shared_ptr<Dialer>& dialer() const { return services_.dialer; }
  Channel& supervisor() { return services_.supervisor; }
  NameTable& names() { return names_; }
  // As `NameTable::enter`, and kept for a restart.
  std::optional<NameTable::Entry> enter_name(const Hostname& name, std::size_t room);
  // The name that has this made-up address, perhaps from another proxy.
  const Hostname* name_at(const IpAddress& address);
  // Enters the names that the ledger has gained, and then those of a template.
  Result<> restore_names(const std::vector<Hostname>& inherited = {});
  Spending& spending() { return spending_; }
  // Of its whole life, across restarts and takeovers.
  const LedgerCounts& lifetime() const { return ledger_.counts(); }
  SessionUsage usage();
  void add_open_flows_to(WorkerFigures& figures);
  const SessionSummary& summary() const { return summary_; }
  // All of it, once no flow is left.
  SessionSummary final_summary();

  Decision decide(const Attempt& attempt, Consent consent = Consent::none) const;

  // Whether the session could still use that credential at that issuer.
  bool still_has(const Earner& earner) const;

  // These revoke the flows that are no longer allowed.
  void update(const UpdatePolicy& update);
  void update(SetWorkspaceSecrets secrets);
  Result<AnswerOutcome> answer(const AnswerQuestion& message);
  std::vector<Rule> forget_answers(const Rule& given);
  void review_flows();
  void withdraw_credential(const std::string& name, const std::string& why);

  Result<> amend(const AmendSession& change);

  // A frozen session refuses everything.
  bool is_frozen() const { return frozen_here_ || ledger_.counts().frozen != 0; }
  void set_frozen(bool frozen, std::string_view by);
  // From now on it refuses new flows, and lets the open ones finish.
  void begin_draining();
  bool has_flows() const { return !flows_.empty(); }

  // A takeover. On standby it logs nothing, and leaves its ledger as it is.
  bool is_on_standby() const { return duty_ == Duty::standby; }
  bool has_successor() const { return duty_ == Duty::paused || duty_ == Duty::retiring; }
  // While this proxy was the one that serves it.
  bool has_expired_here() const {
    return duty_ == Duty::serving && expires_ && *expires_ <= wall_now();
  }
  void activate();
  void pause();
  void resume();
  void retire();
  // Finishes when its exits are to be read, or with false if they never will be again.
  Task<bool> exits_opened();
  Task<> exits_closed();
  Parting& parting() { return parting_; }
  void adopt_answers(const OwnAnswers& given);

  std::string next_connection_id();
  // A record that names this session.
  Record record(std::string_view event) const;
  void log(Record record) {
    audit_quota_.charge(record);
    services_.audit.add(std::move(record));
  }
  // For records that the broker writes at the sandbox's wish.
  Verdict<> check_audit_quota() { return audit_quota_.check(); }
  void charge_audit_quota(const Record& record) { audit_quota_.charge(record); }
  void log_progress();
  // Marks the flows that are still open as ended by the session's end.
  void end();
  // While it is set, the flows that close are logged with that cause.
  void blame_closing_on(const Refusal* cause) { closing_cause_ = cause; }
  void note_end_cause(std::string cause) { end_cause_ = std::move(cause); }
  // Only the first call counts.
  void log_end();

 private:
  friend class Flow;
  friend class MemoryOfSession;
  enum class Duty { standby, serving, paused, retiring };
  void begin(bool by_takeover);
  void log_start(bool by_takeover);
  void change_duty(Duty duty);
  void change_frozen(bool frozen, std::string_view by);
  void adopt(const PolicySettings& settings, const Credentials& credentials,
             const std::vector<Rule>& saved_answers);
  void number_policy(bool is_change);
  void report_restraints();
  void count_decision(Reason reason);
  void count_refusal(std::string destination, const Refusal& refusal);
  // Applies `on_evasion`.
  void react_to(const Refusal& refusal, const std::string& flow_id, const std::string& destination);

  std::string id_;
  std::string name_;
  std::map<std::string, std::string> labels_;
  std::map<std::string, std::string> details_;
  bool resumed_;
  std::uint64_t start_number_ = 0;
  SessionServices services_;
  std::optional<WallTime> expires_;
  Ledger ledger_;
  AuditQuota audit_quota_{*this, services_.audit.settings().session_quota, ledger_.counts()};
  std::unique_ptr<const Policy> policy_;
  std::shared_ptr<const Credentials> credentials_;
  std::map<std::string, std::string> withdrawn_credentials_;  // to why
  Answers answers_;
  WorkspaceSecrets workspace_;
  OwnAnswers reported_restraints_;
  Questions questions_{*this};
  NameTable names_;
  SessionSummary summary_;
  UnmetAttempts unmet_;
  WriteTally writes_;
  Spending spending_{ledger_};
  std::uint64_t policy_number_ = 0;
  std::size_t saved_answer_count_ = 0;
  std::map<Reason, std::uint64_t> decisions_;
  Traffic closed_traffic_;
  Tokens recent_tokens_;  // since this process opened the session
  std::uint64_t alerts_ = 0;
  Clock::time_point alerts_renewed_at_;
  std::string end_cause_;
  Duty duty_ = Duty::standby;
  Signal duty_changed_;
  Parting parting_;
  bool frozen_here_ = false;  // while the ledger is another proxy's to change
  const Refusal* closing_cause_ = nullptr;
  bool draining_ = false;
  bool ended_ = false;
  bool end_logged_ = false;
  // Those that have been allowed.
  boost::intrusive::list<Flow, boost::intrusive::base_hook<detail::ListHook>,
                         boost::intrusive::constant_time_size<false>>
      flows_;
};

}  // namespace postern
