// What a daemon and its successor say to each other, over a socket in `takeover/`. They may be of
// different releases: a member that is added here, or to a message that is passed on, must be
// optional, and any other change needs a new `takeover_version`.
#pragma once

#include "proxy/ipc/takeover_messages.hpp"

namespace postern {

inline constexpr std::uint64_t takeover_version = 1;
inline constexpr std::string_view cannot_hand_over =
    "it is of a release or a kind that cannot hand over, or is starting or stopping; restart it "
    "instead";

// From the successor, in this order.

struct Introduction {
  bool retiring;  // it has handed over before, and only finishes its flows
  std::vector<std::string> session_ids;
};
BOOST_DESCRIBE_STRUCT(Introduction, (), (retiring, session_ids))

// A daemon that serves first sends `LentLock`, and a `LentControlSocket` for each that it has.
struct GreetPredecessor {
  static constexpr std::string_view type = "greet";
  using Reply = Introduction;
  std::uint64_t version;
  // Before it read its config and the CA, by the monotonic clock.
  std::optional<std::chrono::milliseconds> started;
};
BOOST_DESCRIBE_STRUCT(GreetPredecessor, (), (version, started))

// Answered after a `LentExit`, or with false if the session has ended.
struct BorrowExit {
  static constexpr std::string_view type = "borrow_exit";
  using Reply = bool;
  std::string session_id;
};
BOOST_DESCRIBE_STRUCT(BorrowExit, (), (session_id))

struct HeldSessions {
  std::map<std::string, std::uint64_t> policy_numbers;  // by the id of each open session
  bool has_approver;
};
BOOST_DESCRIBE_STRUCT(HeldSessions, (), (policy_numbers, has_approver))

// Answered once the state directory has every change, and will get no more.
struct HoldChanges {
  static constexpr std::string_view type = "hold_changes";
  using Reply = HeldSessions;
};
BOOST_DESCRIBE_STRUCT(HoldChanges, (), ())

// Then `PauseExits`. Hanging up before this undoes everything, and nothing undoes this.
struct TakeCharge {
  static constexpr std::string_view type = "take_charge";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(TakeCharge, (), ())

// Then the changes that `Predecessors` passes on.
struct FollowNetwork {
  static constexpr std::string_view type = "follow_network";
  using Reply = Done;
  NetworkSettings network;
  std::vector<Endpoint> own_sockets;
};
BOOST_DESCRIBE_STRUCT(FollowNetwork, (), (network, own_sockets))

// From the predecessor.

// Comes with the descriptor that holds `serve.lock`.
struct LentLock {
  static constexpr std::string_view type = "lent_lock";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(LentLock, (), ())

BOOST_DEFINE_ENUM_CLASS(ControlDoor, own, shared, metrics)

// Comes with the listener.
struct LentControlSocket {
  static constexpr std::string_view type = "lent_control_socket";
  using Reply = Done;
  ControlDoor door;
  std::string path;  // empty for TCP
};
BOOST_DESCRIBE_STRUCT(LentControlSocket, (), (door, path))

// Comes with a socket for each of `sockets`, and then its keeper's descriptor, if it has one.
struct LentExit {
  static constexpr std::string_view type = "lent_exit";
  using Reply = Done;
  std::vector<ExitSettings> sockets;
  std::string proxy_url;
};
BOOST_DESCRIBE_STRUCT(LentExit, (), (sockets, proxy_url))

// Comes with a connection to the control API that is between two requests, or streams events.
struct PassedControlClient {
  static constexpr std::string_view type = "passed_control_client";
  using Reply = Done;
  ControlDoor door;
  std::string unread;
  std::string stream;  // the target whose reply goes on; empty if none does
};
BOOST_DESCRIBE_STRUCT(PassedControlClient, (), (door, unread, stream))

// Something that its proxy has announced, such as a question. An unknown kind is ignored.
struct ProxyNews {
  static constexpr std::string_view type = "proxy_news";
  std::string kind;
  json::value body;
};
BOOST_DESCRIBE_STRUCT(ProxyNews, (), (kind, body))

}  // namespace postern
