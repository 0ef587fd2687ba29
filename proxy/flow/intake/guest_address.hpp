// The DHCP server that a guest behind a tap sees.
#pragma once

#include "proxy/session/session.hpp"
#include "proxy/wire/dhcp.hpp"

namespace postern {

// `socket` is tied to the tap, and may broadcast.
Task<> serve_dhcp(Session& session, DhcpLease lease, UniqueFd socket);

}  // namespace postern
