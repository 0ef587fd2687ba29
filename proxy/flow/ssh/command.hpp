// The way of one SSH command.
#pragma once

#include "proxy/flow/connection.hpp"
#include "proxy/flow/ssh/client.hpp"

namespace postern {

Task<> handle_ssh_request(Connection& connection, Destination destination, SshChannel& client,
                          const SshRequest& request);

// Has the client print the text, and exit with a failure.
Task<> fail_ssh_request(SshChannel& client, std::string text);

}  // namespace postern
