#pragma once

#include "proxy/flow/connection.hpp"

namespace postern {

// Serves a connection that must be HTTP, with or without TLS, and judges each request on it.
//
// `refusal` is the policy's word on a connection that could not be turned away at once. Its
// requests get readable denials; if none comes, the refusal is logged for the connection.
Task<> inspect(Connection& connection, std::unique_ptr<Stream> stream, Destination destination,
               std::optional<Refusal> refusal);

}  // namespace postern
