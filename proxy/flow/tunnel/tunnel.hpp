// The protocols that a rule leaves uninspected.
#pragma once

#include "proxy/flow/connection.hpp"

namespace postern {

// Only the SNI is checked.
Task<> serve_tls_tunnel(Connection& connection, std::unique_ptr<Stream> client,
                        Destination destination);
Task<> serve_tcp_tunnel(Connection& connection, std::unique_ptr<Stream> client,
                        Destination destination);

}  // namespace postern
