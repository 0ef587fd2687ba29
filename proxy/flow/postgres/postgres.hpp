// PostgreSQL: the client logs in to Postern, Postern logs in to the server, and the rest is
// relayed.
#pragma once

#include "proxy/flow/connection.hpp"

namespace postern {

Task<> serve_postgres(Connection& connection, std::unique_ptr<Stream> client,
                      Destination destination);

// For a refused connection that has turned out to be PostgreSQL's: logs the refusal, and goes as
// far as the client needs in order to show it.
Task<> refuse_postgres(Connection& connection, std::unique_ptr<Stream> client,
                       Destination destination, Refusal refusal);

}  // namespace postern
