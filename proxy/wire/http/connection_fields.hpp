// What a message's fields say about the connection that carries it.
#pragma once

#include <chrono>

#include "proxy/wire/http/message.hpp"

namespace postern {

// How long the sender of `Keep-Alive` keeps an idle connection, if it says.
std::optional<std::chrono::seconds> keep_alive_time(const Fields& fields);

// Whether the request logs its connection in, and not only itself: NTLM or Negotiate.
bool logs_connection_in(const Fields& fields);

// A protocol other than WebSocket to which the request must switch. An offer of HTTP/2 or of TLS is
// none, since its sender does as well without.
std::optional<std::string_view> foreign_upgrade(const RequestHead& request);

}  // namespace postern
