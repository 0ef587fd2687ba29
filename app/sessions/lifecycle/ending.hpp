// How sessions end. The proxy lets go of one first, and its leases follow.
#pragma once

#include "app/sessions/gate.hpp"
#include "app/sessions/lender.hpp"
#include "proxy/session/ledger.hpp"

namespace postern {

enum class EndCause { ended, expired, sandbox_gone, evasion, daemon_stopped };
BOOST_DESCRIBE_ENUM(EndCause, ended, expired, sandbox_gone, evasion, daemon_stopped)

class SessionEnding {
 public:
  SessionEnding(SessionTable& table, const SessionStore& store, SessionSaver& saver, Lender& lender,
                ProxyWorkers& proxy)
      : table_(table), store_(store), saver_(saver), lender_(lender), proxy_(proxy) {}

  // Ending the latest to have ended gives its summary again: `run` ends its session when the
  // command exits, whether or not `session end` came first. It ends a failed one too.
  Task<Result<SessionSummary>> end(std::string id, EndCause cause = EndCause::ended);
  // For when nobody waits for the outcome.
  void end_soon(std::string id, EndCause cause) { jobs_.spawn(end_unasked(std::move(id), cause)); }
  void watch_sandbox(SupervisedSession& session);
  // In place of any earlier deadline.
  void watch_expiry(SupervisedSession& session);
  Task<Result<>> end_failed(std::string id, EndCause cause);
  // At a start: those of sessions that a killed daemon had not yet stored, or had just ended.
  Task<> remove_stray_namespaces();
  // Takes a session that the proxy has refused out of the table again.
  SupervisedSession withdraw(const std::string& id);
  // Closes one that is on standby, and leaves no trace of that.
  Task<> drop(std::string id);
  // `end` goes through it.
  Gate& gate() { return gate_; }
  // Finishes once that session is no longer open.
  Task<> ended(std::string id);

  // From now on nothing new is let in. Finishes when the open flows are over.
  Task<> drain();
  // The stored ones stay stored.
  Task<> end_all();
  // From then on, a session may exist although the table does not have it.
  bool is_ending_all() const { return is_ending_all_; }
  // Of a session that no proxy has.
  Result<Ledger> stored_ledger(const std::string& id) const;

 private:
  Task<Result<SessionSummary>> dismiss(std::string id, EndCause cause);
  Task<> end_unasked(std::string id, EndCause cause);
  Task<> end_when(Task<> due, std::string id, EndCause cause);
  // Nothing is counted if its ledger can't be read.
  SessionUsage stored_usage(const std::string& id) const;
  void publish_end(const SupervisedSession& session, EndCause cause,
                   const SessionUsage& usage) const;

  SessionTable& table_;
  const SessionStore& store_;
  SessionSaver& saver_;
  Lender& lender_;
  ProxyWorkers& proxy_;
  std::set<std::string> ending_;  // out of the table, but the proxy may still have them
  std::optional<std::pair<std::string, SessionSummary>> last_ended_;
  bool is_ending_all_ = false;
  Signal session_left_;
  Gate gate_;
  Jobs jobs_;
};

}  // namespace postern
