// Who may use the console. docs/guides/console.md gives the reasons.
#pragma once

#include "app/console/route.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

using ConsoleVerdict = std::expected<void, ConsoleProblem>;

// For every request: it names a loopback host, and no other site made it.
ConsoleVerdict check_console_site(const RequestHead& head);
// For everything but the page's own files.
ConsoleVerdict check_console_token(const RequestHead& head, std::string_view token);
// For every reply.
void add_console_protections(Fields& fields);

}  // namespace postern
