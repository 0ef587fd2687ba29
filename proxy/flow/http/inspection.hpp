#pragma once

#include "proxy/flow/connection.hpp"

namespace postern {

// Serves a connection that must be HTTP, with or without TLS, and judges each request on it.
Task<> serve_http(Connection& connection, std::unique_ptr<Stream> stream, Destination destination);

// The same for a connection that the policy refuses, and that could not be turned away at once. Its
// requests get readable denials; if none comes, the refusal is logged for the connection.
Task<> refuse_http(Connection& connection, std::unique_ptr<Stream> stream, Destination destination,
                   Refusal refusal);

}  // namespace postern
