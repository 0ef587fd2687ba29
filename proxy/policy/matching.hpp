// How one rule compares with one request.
#pragma once

#include "proxy/policy/path.hpp"
#include "proxy/policy/policy.hpp"

namespace postern {

// As an allow rule. One for a whole host and port that names no login covers each protocol there.
bool covers_protocol(const Rule& rule, const Attempt& attempt);

bool lists_method(const Rule& rule, std::string_view method);

// As an allow rule must.
bool allows_method(const Rule& rule, const Attempt& attempt);
// As an ask or a deny rule does. A WebSocket, and a GET with a body, upload as POST does.
bool catches_method(const Rule& rule, const Attempt& attempt);

// Whether an answer was given to this very question, or to one that includes it.
bool answers_question(const Rule& answer, const Rule& proposal, std::string_view method);

// Whether an origin could take this path for one that the rule's language is spoken on.
bool could_speak(const Rule& rule, const PathReadings& path);

}  // namespace postern
