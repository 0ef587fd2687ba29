// Errors in the form that each model API gives them, which its clients show to their users.
#pragma once

#include "proxy/wire/llm/route.hpp"

namespace postern {

int llm_error_status(const RequestHead& request, Reason reason);
std::string llm_error_body(const RequestHead& request, Reason reason, std::string_view message);
// For the WebSocket that the request opened.
std::string llm_error_event(const RequestHead& request, Reason reason, std::string_view message);

}  // namespace postern
