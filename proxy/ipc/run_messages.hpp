// What the supervisor tells the proxy about a run that changes.
#pragma once

#include "proxy/ipc/session_messages.hpp"

namespace postern {

// Answered once the `change` record is in the audit file.
struct LogChange {
  static constexpr std::string_view type = "log_change";
  using Reply = Done;
  std::string session_id;
  std::map<std::string, std::string> fields;
  std::optional<std::uint16_t> port;
};
BOOST_DESCRIBE_STRUCT(LogChange, (), (session_id, fields, port))

// Comes with the listeners on that port of the sandbox's loopback.
struct OpenHostPort {
  static constexpr std::string_view type = "open_host_port";
  using Reply = Done;
  std::string session_id;
  std::uint16_t port;
};
BOOST_DESCRIBE_STRUCT(OpenHostPort, (), (session_id, port))

// Closes the listeners. Their connections end with their rule.
struct CloseHostPort {
  static constexpr std::string_view type = "close_host_port";
  using Reply = Done;
  std::string session_id;
  std::uint16_t port;
};
BOOST_DESCRIBE_STRUCT(CloseHostPort, (), (session_id, port))

}  // namespace postern
