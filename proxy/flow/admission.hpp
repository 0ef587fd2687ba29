// Where every intake that opens a connection to a destination joins the same path.
#pragma once

#include "proxy/flow/connection.hpp"

namespace postern {

// Takes the connection from the moment at which its destination is known, to its end. It answers
// the CONNECT or SOCKS request, if that is the intake.
Task<> admit(Connection& connection, std::unique_ptr<Stream> stream, Destination destination);

}  // namespace postern
