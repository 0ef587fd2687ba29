// The way of one inspected request, whatever its intake and version.
#pragma once

#include "proxy/flow/connection.hpp"
#include "proxy/policy/credentials/check.hpp"

namespace postern {

// Where the requests of a connection are going.
struct Route {
  Destination destination;
  Transport transport;
  std::optional<Host> fronted_name;  // an SNI that was not the destination's
};

Refusal fronting_by_sni(const Destination& destination, const Host& server_name);

// Judges, logs and answers the request, or breaks its reply off.
Task<> handle_request(Connection& connection, ClientExchange& client, const Route& route);

}  // namespace postern
