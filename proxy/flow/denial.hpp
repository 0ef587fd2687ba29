// Replies of Postern's own.
#pragma once

#include "proxy/net/http/server.hpp"
#include "proxy/session/flow.hpp"

namespace postern {

// The bytes of a last reply in HTTP/1, for a client whose request is not read.
std::string closing_text_reply(ResponseHead head, std::string_view body);

// The parts of `deny`'s reply.
ResponseHead denial_head(const Refusal& refusal);
std::string denial_text(const std::optional<Attempt>& attempt, const Refusal& refusal);

// Logs the refusal, and tells the client what was refused, why, and what to ask for.
void deny(Flow& flow, ClientExchange& client, const Refusal& cause);

// The same once the origin's reply has begun: only a gRPC caller can still be told why.
void break_off(Flow& flow, ClientExchange& client, const Refusal& refusal, Cut cut);

// Why a tunnel or a WebSocket to `origin` did not end in order.
Refusal broken_relay(Stream& origin, const Error& cause);

}  // namespace postern
