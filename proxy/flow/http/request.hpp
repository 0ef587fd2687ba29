// The way of one inspected request, whatever its intake and version.
#pragma once

#include "proxy/flow/connection.hpp"
#include "proxy/flow/http/route.hpp"

namespace postern {

// Judges, logs and answers the request, or breaks its reply off.
Task<> handle_request(Connection& connection, ClientExchange& client, const Route& route);

}  // namespace postern
