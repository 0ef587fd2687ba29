// What a session knows that no file has, in the form in which it passes to a successor's proxy.
#pragma once

#include "proxy/flow/connection.hpp"

namespace postern {

// An object of lists. What it gives is no longer news.
json::value whole_memory_of(LiveSession& live);
// Adds to what the session knows, within the usual limits. It skips each item that it can't read,
// since another release may have written it.
void recall(LiveSession& live, const json::value& memory);

void tell_successor(LiveSession& live, json::value memory);
// Tells the successor, if there is one, what the session has learned since it was last told.
void share_news(LiveSession& live);
// The same, and waits until it knows: the sandbox's next connection goes there.
Task<> news_shared(LiveSession& live);

}  // namespace postern
