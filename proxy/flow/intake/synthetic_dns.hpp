// The resolver that a sandbox sees. It makes addresses up from the session's name table, and asks
// nobody for them.
#pragma once

#include "proxy/session/session.hpp"

namespace postern {

Task<> serve_dns_datagrams(Session& session, UniqueFd socket);
Task<> serve_dns_client(Session& session, UniqueFd socket);
Task<> serve_dns_stream(Session& session, Stream& client);

}  // namespace postern
