// Errors in the form that each model API gives them, which its clients show to their users.
#pragma once

#include "proxy/wire/llm/route.hpp"

namespace postern {

std::string llm_error_body(LlmApi api, Reason reason, std::string_view message);
// For the WebSocket of OpenAI's /responses.
std::string llm_error_event(Reason reason, std::string_view message);

}  // namespace postern
