// The filters of an inspected request's body and of its reply's. A new one goes into
// body_filters.cpp: a class, and a line in one of these two functions.
#pragma once

#include <functional>

#include "proxy/flow/http/body_chain.hpp"
#include "proxy/io/relay.hpp"
#include "proxy/wire/content/observation.hpp"
#include "proxy/wire/secrets/masking.hpp"
#include "proxy/wire/secrets/secret_watch.hpp"

namespace postern {

class ModelRequest;
class TokenExchange;

// What the phases before the relay have found that the bodies need.
struct BodyNeeds {
  bool guard_method = false;                 // `_method` in the request would escape a rule
  std::shared_ptr<const Mask> mask;          // of the secrets that must not reach the client
  ModelRequest* model = nullptr;             // if an `llm` rule reads both
  std::shared_ptr<const SecretWatch> watch;  // for the secrets that must not reach the origin
  TokenExchange* exchange = nullptr;         // if a successful reply holds tokens
  std::vector<Action>* actions = nullptr;    // for what the request does, if no rule has read that
  std::vector<std::string>* rejected = nullptr;  // for the refs that the reply to a push rejects
  std::function<void(const ResponseHead&)> on_reply;  // sees the final head, once it is masked
  std::function<Task<>()> before_reply;               // holds that head back

  bool reads_reply() const { return mask || model != nullptr || exchange != nullptr; }
};

BodyChain request_filters(const RequestHead& head, const BodyNeeds& needs, Traffic& traffic);
// Refuses a reply that a filter could not read.
Verdict<BodyChain> reply_filters(const ResponseHead& head, const BodyNeeds& needs,
                                 Traffic& traffic);

// As the log and the budget count them.
std::uint64_t bytes_in_fields(const Fields& fields);
std::uint64_t bytes_in_head(const RequestHead& request);

}  // namespace postern
