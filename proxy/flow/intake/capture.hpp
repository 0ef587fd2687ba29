#pragma once

#include "proxy/flow/connection.hpp"

namespace postern {

// Serves a connection that the sandbox's firewall has redirected to us.
Task<> serve_captured_client(LiveSession& live, UniqueFd socket);
// The same, for a connection that was captured elsewhere.
Task<> serve_captured_stream(LiveSession& live, std::unique_ptr<Stream> client,
                             std::optional<Endpoint> original);

}  // namespace postern
