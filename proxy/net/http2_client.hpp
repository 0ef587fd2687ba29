#pragma once

#include <functional>

#include "proxy/net/exchange.hpp"
#include "proxy/net/stream.hpp"

namespace postern {

// Answers one request. After a failure to read it, a reply can still be sent.
using Http2Handler = std::function<Task<>(ClientExchange& client, const Verdict<>& read)>;

// Serves a client that speaks HTTP/2, each stream in a task of its own, until the connection ends.
// Fails if the client broke the protocol or a limit.
Task<Verdict<>> serve_http2(Stream& stream, Http2Handler handler);

}  // namespace postern
