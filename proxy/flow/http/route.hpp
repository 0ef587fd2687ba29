// Where the requests of a connection are going, and the one name that they must all give.
#pragma once

#include "proxy/policy/credentials/check.hpp"
#include "proxy/session/flow.hpp"

namespace postern {

struct Route {
  Destination destination;
  Transport transport;
  std::optional<Host> fronted_name;  // an SNI that was not the destination's
};

// Leaves `authority` and any Host field with the one name.
Verdict<> check_names(RequestHead& request, const Route& route, FlowNotes& notes);

}  // namespace postern
