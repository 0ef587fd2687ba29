// How a session begins: its exit opens, the broker agrees to its credentials, it is stored, and
// only then does the proxy serve it.
#pragma once

#include "app/sessions/lifecycle/ending.hpp"
#include "app/sessions/session_request.hpp"

namespace postern {

// What the proxy takes over when a session opens.
struct Admission {
  std::vector<Exit> exits;
  std::vector<Hostname> names;
  LedgerFile ledger = LedgerFile::none;
  UniqueFd ledger_file;
  bool standby = false;  // a predecessor still serves it
};

Task<Result<>> open_planned_exit(SupervisedSession& session, ExitOpening opening,
                                 Admission& admission);

class SessionOpening {
 public:
  SessionOpening(SessionTable& table, const Provisions& provisions, const SessionStore& store,
                 SessionSaver& saver, Lender& lender, SessionEnding& ending,
                 const StateDirectory& state, ProxyWorkers& proxy)
      : table_(table),
        provisions_(provisions),
        store_(store),
        saver_(saver),
        lender_(lender),
        ending_(ending),
        state_(state),
        proxy_(proxy) {}

  Task<Result<OpenedSession>> open(SessionRequest request);
  // For a new session or a stored one. Takes the newcomer only if it succeeds.
  Task<Result<>> take_in(SupervisedSession& newcomer, Admission admission);

 private:
  Result<> check_room_for(const SupervisedSession& newcomer) const;
  Task<Result<>> introduce(SupervisedSession& newcomer, Admission admission);

  SessionTable& table_;
  const Provisions& provisions_;
  const SessionStore& store_;
  SessionSaver& saver_;
  Lender& lender_;
  SessionEnding& ending_;
  const StateDirectory& state_;
  ProxyWorkers& proxy_;
};

}  // namespace postern
