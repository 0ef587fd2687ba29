// One sandbox: its policy, its answers, and its open flows.
#pragma once

#include "proxy/net/dialer.hpp"
#include "proxy/session/audit_log.hpp"
#include "proxy/session/name_table.hpp"
#include "proxy/session/questions.hpp"

namespace postern {

class Flow;

// What the sessions of one loop share.
struct SessionServices {
  AuditLog& audit;
  Channel& supervisor;
  const std::shared_ptr<Dialer>& dialer;  // replaced when the config is reloaded
};

// Untrusted text as the log has it: printable ASCII, and at most `limits::logged_path_bytes`.
std::string logged_path(std::string_view untrusted);

// It must outlive its flows.
class Session {
 public:
  using Credentials = std::vector<SessionCredential>;

  Session(const OpenSession& opening, SessionServices services);
  ~Session();

  const std::string& id() const { return id_; }
  const std::string& name() const { return name_; }
  const Policy& policy() const { return *policy_; }
  std::uint64_t policy_number() const { return policy_number_; }
  const std::shared_ptr<const Credentials>& credentials() const { return credentials_; }
  const std::shared_ptr<Dialer>& dialer() const { return services_.dialer; }
  Channel& supervisor() { return services_.supervisor; }
  NameTable& names() { return names_; }
  const SessionSummary& summary() const { return summary_; }

  Decision decide(const Attempt& attempt, Consent consent = Consent::none) const;

  // These revoke the flows that are no longer allowed.
  void update(const UpdatePolicy& update);
  Result<AnswerOutcome> answer(const AnswerQuestion& message);
  void review_flows();

  std::string next_connection_id();
  // A record that names this session.
  Record record(std::string_view event) const;
  void log(Record record) { services_.audit.add(std::move(record)); }
  void log_progress();
  // Marks the flows that are still open as ended by the session's end.
  void end();

 private:
  friend class Flow;
  void adopt(const PolicySettings& settings, const Credentials& credentials,
             const std::vector<Rule>& saved_answers);
  void count_refusal(std::string destination, const Refusal& refusal);

  std::string id_;
  std::string name_;
  SessionServices services_;
  std::unique_ptr<const Policy> policy_;
  std::uint64_t policy_number_ = 0;
  std::shared_ptr<const Credentials> credentials_;
  Answers answers_;
  Questions questions_{*this};
  NameTable names_;
  SessionSummary summary_;
  std::uint64_t connections_ = 0;
  bool ended_ = false;
  // Those that have been allowed.
  boost::intrusive::list<Flow, boost::intrusive::base_hook<detail::ListHook>,
                         boost::intrusive::constant_time_size<false>>
      flows_;
};

}  // namespace postern
