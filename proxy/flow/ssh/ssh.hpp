// git over SSH: Postern is the client's server, and logs in to the origin for each command.
#pragma once

#include "proxy/flow/connection.hpp"

namespace postern {

Task<> serve_ssh(Connection& connection, std::unique_ptr<Stream> client, Destination destination);

bool opens_as_ssh(Stream& client);
// For an SSH client that no rule lets through, whether or not its connection was `refused` already.
Task<> refuse_ssh(Connection& connection, std::unique_ptr<Stream> client, Destination destination,
                  const Refusal* refused);

}  // namespace postern
