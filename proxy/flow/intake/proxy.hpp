#pragma once

#include "proxy/flow/connection.hpp"

namespace postern {

// Serves a client of a listener that speaks HTTP proxy and SOCKS5. `password` may be null.
Task<> serve_proxy_client(LiveSession& live, UniqueFd socket, std::string source,
                          std::shared_ptr<const Secret> password);
Task<> serve_proxy_stream(LiveSession& live, std::unique_ptr<Stream> client, std::string source,
                          std::shared_ptr<const Secret> password);
// The same within a connection that has been let in already.
Task<> serve_as_proxy(Connection& connection, std::unique_ptr<Stream> client);

}  // namespace postern
