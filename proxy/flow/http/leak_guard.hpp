// Refuses a request that carries the real value of a secret in the sandbox's files.
#pragma once

#include "proxy/flow/http/body_chain.hpp"
#include "proxy/flow/http/request_body.hpp"
#include "proxy/session/flow.hpp"

namespace postern {

// These three come before the decision, and keep the value out of the flow's record. A short body
// is held, so that the origin is not even dialled.
Verdict<> check_head_for_leak(const SecretWatch& watch, const RequestHead& request, Flow& flow);
Verdict<> check_actions_for_leak(const SecretWatch& watch, Flow& flow);
Task<Verdict<>> check_held_body_for_leak(const SecretWatch& watch, const RequestHead& request,
                                         RequestBody& body, Flow& flow);

// Holds back what could begin a secret, except in an HTTP/2 stream of no stated length, such as
// gRPC, where both sides may be waiting for it to arrive.
std::unique_ptr<BodyFilter> leak_filter(std::shared_ptr<const SecretWatch> watch,
                                        const RequestHead& request);
// For a WebSocket, ahead of `next`, which may be null. A message with a secret never ends.
std::unique_ptr<RelayFilter> leak_filter(std::shared_ptr<const SecretWatch> watch,
                                         std::unique_ptr<RelayFilter> next);

}  // namespace postern
