// What the supervisor tells the proxy about a listener that many sessions share. The supervisor
// accepts on it, and knows each client's session by its address.
#pragma once

#include "proxy/ipc/session_messages.hpp"

namespace postern {

// Comes with the client's socket, of which nothing has been read.
struct AdoptClient {
  static constexpr std::string_view type = "adopt_client";
  using Reply = Done;
  std::string session_id;
  IpAddress source;
  std::optional<SecretInTransit> password;  // with any user name
};
BOOST_DESCRIBE_STRUCT(AdoptClient, (), (session_id, source, password))

// Closes the connections that a session has now.
struct DropClients {
  static constexpr std::string_view type = "drop_clients";
  std::string session_id;
};
BOOST_DESCRIBE_STRUCT(DropClients, (), (session_id))

// For the log: connections that were given to no session.
struct ClientsTurnedAway {
  static constexpr std::string_view type = "clients_turned_away";
  std::map<std::string, std::string> details;
  std::uint64_t count;
};
BOOST_DESCRIBE_STRUCT(ClientsTurnedAway, (), (details, count))

}  // namespace postern
