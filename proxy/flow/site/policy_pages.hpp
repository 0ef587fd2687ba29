// The pages of postern.internal from which an agent learns what it may do, and asks for more.
#pragma once

#include "proxy/flow/site/site.hpp"

namespace postern {

// With `?json`, these two give JSON.
Task<OwnReply> rules_page(InternalRequest request);
Task<OwnReply> denials_page(InternalRequest request);

// Takes `host` and `reason` from the query or a form, and replies once the question has closed.
Task<OwnReply> ask_page(InternalRequest request);

}  // namespace postern
