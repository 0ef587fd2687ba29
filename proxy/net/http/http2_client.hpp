#pragma once

#include <functional>

#include "proxy/io/stream.hpp"
#include "proxy/net/http/exchange.hpp"
#include "proxy/net/http/parting.hpp"

namespace postern {

// Answers one request. After a failure to read it, a reply can still be sent.
using Http2Handler = std::function<Task<>(ClientExchange& client, const Verdict<>& read)>;

// Serves a client that speaks HTTP/2, each stream in a task of its own, until the connection ends.
// Fails if the client broke the protocol or a limit.
//
// Once `last_call` has finished, a GOAWAY follows the last open stream. It comes no sooner because
// some clients, such as Python's h2, give up their open streams when they get one. A
// parting waits for such a moment too, unless the client keeps opening streams and has none.
Task<Verdict<>> serve_http2(Stream& stream, Http2Handler handler, Task<> last_call,
                            Parting* parting = nullptr);

}  // namespace postern
