// What the supervisor and the proxy say to each other while sessions pass from one daemon to its
// successor. Both proxies then have the session, and count in the same ledger.
#pragma once

#include "proxy/ipc/session_messages.hpp"

namespace postern {

// What a session knows that no file has, such as its answers and the tokens that origins issued.
// Only proxies read it. They may be of different releases, so one skips what it doesn't know.
struct SessionMemory {
  std::string session_id;
  json::value memory;
};
BOOST_DESCRIBE_STRUCT(SessionMemory, (), (session_id, memory))

// To the predecessor's workers.

// Stops reading every exit, where newcomers then wait. From now on it sends `SessionLearned`.
struct PauseExits {
  static constexpr std::string_view type = "pause_exits";
  using Reply = std::vector<SessionMemory>;
};
BOOST_DESCRIBE_STRUCT(PauseExits, (), ())

// The successor has failed. Undoes `PauseExits`.
struct ResumeExits {
  static constexpr std::string_view type = "resume_exits";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(ResumeExits, (), ())

// The successor serves. Lets go of the exits, and ends each connection when that costs its client
// nothing. Answered once none is left. An `UpdatePolicy` now only takes away, and neither it nor a
// freeze or an end is logged or numbered here, since the successor does that.
struct RetireSessions {
  static constexpr std::string_view type = "retire_sessions";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(RetireSessions, (), ())

// From the predecessor's workers.

// Something to add to the successor's memory. The sandbox hears of it only after the answer.
struct SessionLearned {
  static constexpr std::string_view type = "session_learned";
  using Reply = Done;
  std::string session_id;
  json::value memory;
};
BOOST_DESCRIBE_STRUCT(SessionLearned, (), (session_id, memory))

// To the successor's workers, which take `SessionLearned` too.

// Begins to serve a session that was opened with `standby`.
struct ActivateSession {
  static constexpr std::string_view type = "activate_session";
  using Reply = SessionState;
  std::string session_id;
  json::value memory;
};
BOOST_DESCRIBE_STRUCT(ActivateSession, (), (session_id, memory))

}  // namespace postern
