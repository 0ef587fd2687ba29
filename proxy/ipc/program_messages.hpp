// The proxy can't read /proc, so the supervisor tells it which program has made a connection.
#pragma once

#include "proxy/ipc/session_messages.hpp"

namespace postern {

// From the supervisor: it can answer `FindProgram` for this session.
struct OfferPrograms {
  static constexpr std::string_view type = "offer_programs";
  std::string session_id;
};
BOOST_DESCRIBE_STRUCT(OfferPrograms, (), (session_id))

// From the proxy. The name is the sandbox's own text, and is empty if none was found.
struct FindProgram {
  static constexpr std::string_view type = "find_program";
  using Reply = std::string;
  std::string session_id;
  Endpoint client;
  Endpoint server;  // as the client sees it
};
BOOST_DESCRIBE_STRUCT(FindProgram, (), (session_id, client, server))

}  // namespace postern
