// Who may use the console. docs/guides/console.md gives the reasons.
#pragma once

#include "app/console/replies.hpp"

namespace postern {

// For every request: a refusal, unless it names a loopback host and no other site made it.
std::optional<OwnReply> check_console_site(const RequestHead& head);
// For everything but the page's own files.
std::optional<OwnReply> check_console_token(const RequestHead& head, std::string_view token);
// For every reply.
void add_console_protections(Fields& fields);

}  // namespace postern
