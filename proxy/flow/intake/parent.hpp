#pragma once

#include "proxy/flow/connection.hpp"

namespace postern {

// Serves a client that is set to use Postern's own parent proxy, as that proxy. Nothing of it goes
// to the parent but what the policy allows for the destinations that it then names.
Task<> stand_in_for_parent(Connection& connection, std::unique_ptr<Stream> client,
                           Destination parent);

}  // namespace postern
