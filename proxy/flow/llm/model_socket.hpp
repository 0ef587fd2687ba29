// The WebSocket of OpenAI's /responses, on which each message is a request to a model.
#pragma once

#include "proxy/flow/connection.hpp"
#include "proxy/io/relay.hpp"
#include "proxy/net/http/exchange.hpp"

namespace postern {

// Each message is a flow within `socket`. A refused one is answered with an `error` event. If the
// provider has had its start, the WebSocket then closes.
std::unique_ptr<RelayFilter> judge_model_socket(Connection& connection, ClientExchange& handshake,
                                                Flow& socket, Stream& client);

}  // namespace postern
