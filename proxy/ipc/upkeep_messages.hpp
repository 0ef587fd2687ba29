// What the supervisor and the proxy say to each other to watch over sessions that are open.
#pragma once

#include "proxy/ipc/session_messages.hpp"

namespace postern {

// From the supervisor.

// Starts a worker thread. Comes with its ends of two socket pairs: to the supervisor, and to the
// broker. Only the first worker takes this, and only once it is configured.
struct StartWorker {
  static constexpr std::string_view type = "start_worker";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(StartWorker, (), ())

// Keeps `ConfigureProxy::own_sockets` current.
struct ChangeOwnSockets {
  static constexpr std::string_view type = "change_own_sockets";
  std::vector<Endpoint> added;
  std::vector<Endpoint> removed;
};
BOOST_DESCRIBE_STRUCT(ChangeOwnSockets, (), (added, removed))

// Answered once a frozen session's flows have been closed.
struct FreezeSession {
  static constexpr std::string_view type = "freeze_session";
  using Reply = Done;
  std::string session_id;
  bool frozen;
  std::string by;  // for the log
};
BOOST_DESCRIBE_STRUCT(FreezeSession, (), (session_id, frozen, by))

// Replaces the labels and the deadline. Fails if the earlier deadline has passed.
struct AmendSession {
  static constexpr std::string_view type = "amend_session";
  using Reply = Done;
  std::string session_id;
  std::map<std::string, std::string> labels;
  std::optional<WallTime> expires;
  std::string by;  // for the log
};
BOOST_DESCRIBE_STRUCT(AmendSession, (), (session_id, labels, expires, by))

// Takes back the answers that a rule names, and gives those.
struct ForgetAnswers {
  static constexpr std::string_view type = "forget_answers";
  using Reply = std::vector<Rule>;
  std::string session_id;
  Rule rule;
};
BOOST_DESCRIBE_STRUCT(ForgetAnswers, (), (session_id, rule))

struct ReportUsage {
  static constexpr std::string_view type = "report_usage";
  using Reply = SessionUsage;
  std::string session_id;
};
BOOST_DESCRIBE_STRUCT(ReportUsage, (), (session_id))

// Gives the names that a session has looked up, oldest first.
struct ListNames {
  static constexpr std::string_view type = "list_names";
  using Reply = std::vector<Hostname>;
  std::string session_id;
};
BOOST_DESCRIBE_STRUCT(ListNames, (), (session_id))

// Closes every exit and refuses new flows. Answered once the open flows are over.
struct DrainProxy {
  static constexpr std::string_view type = "drain";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(DrainProxy, (), ())

// Another CA signs from now on.
struct ForgetLeaves {
  static constexpr std::string_view type = "forget_leaves";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(ForgetLeaves, (), ())

// From the proxy.

// The supervisor stores these, since a session that lost them in a restart would get more.
struct RestraintsChanged {
  static constexpr std::string_view type = "restraints_changed";
  std::string session_id;
  OwnAnswers restraints;
};
BOOST_DESCRIBE_STRUCT(RestraintsChanged, (), (session_id, restraints))

// Fronting or credential abuse. Under `on_evasion: freeze` or `end`, the session is frozen already.
struct EvasionSeen {
  static constexpr std::string_view type = "evasion";
  std::string session_id;
  std::string flow_id;
  std::string reason;  // its code
  std::string destination;
  std::string detail;
  OnEvasion action;
};
BOOST_DESCRIBE_STRUCT(EvasionSeen, (), (session_id, flow_id, reason, destination, detail, action))

}  // namespace postern
