// An HTTP request that an `llm` rule reads.
#pragma once

#include "proxy/flow/http/body_chain.hpp"
#include "proxy/flow/http/request_body.hpp"
#include "proxy/flow/llm/model_call.hpp"
#include "proxy/io/relay.hpp"

namespace postern {

// As a source it gives the request's body, and each piece only once it has been judged.
class ModelRequest final : public BodySource {
 public:
  ModelRequest(Connection& connection, ClientExchange& client, Flow& flow, RequestBody& body,
               LlmRoute route);

  // Holds and reads the start of the body, which is all of a short one. Gives what that names.
  Task<Verdict<std::shared_ptr<const Content>>> read_start();
  // Once the flow is open, and before the origin is dialled.
  Task<Verdict<>> judge_start() { return call_.judge(); }
  bool guards_method() const { return call_.guards_method(); }

  // Each time that the body is sent.
  BodySource& begin_upload() {
    given_bytes_ = 0;
    return *this;
  }
  Task<Verdict<std::string_view>> read_body() override;
  Fields take_trailers() override { return body_.take_trailers(); }

  // The filter that reads the reply's usage.
  std::unique_ptr<BodyFilter> reply_filter(const ResponseHead& head);
  // The one that judges and counts the messages of the WebSocket that this request has opened.
  std::unique_ptr<RelayFilter> socket_filter(Stream& client);

 private:
  Connection& connection_;
  ClientExchange& client_;
  Flow& flow_;
  RequestBody& body_;
  bool has_request_;
  ModelCall call_;
  std::uint64_t read_bytes_ = 0;
  std::uint64_t given_bytes_ = 0;
  bool has_read_all_ = false;
};

// As `deny`, in the API's own form.
void deny_model_request(Session& session, Flow& flow, ClientExchange& client, const Refusal& cause);

}  // namespace postern
