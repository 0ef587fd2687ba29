#pragma once

#include "proxy/flow/http/body_filters.hpp"
#include "proxy/flow/http/request_body.hpp"
#include "proxy/session/flow.hpp"

namespace postern {

// Streams one request to an origin and its reply back, both at once.
class Forwarder {
 public:
  Forwarder(ClientExchange& client, RequestBody& body, FlowOutcome& outcome)
      : client_(client), body_(body), outcome_(outcome) {}

  Task<Verdict<>> run(OriginExchange& origin, BodyNeeds needs);

  // Until then, a failure can still be answered with a reply of our own.
  bool reply_begun() const { return outcome_.status != 0; }
  bool reply_ended() const { return reply_ended_; }
  // Whether `run` can send the whole request once more, as it then will.
  bool rewind() { return !reply_begun() && body_.rewind(); }
  // How the reply is to break off after a failure.
  Cut cut() const { return cut_; }

 private:
  Task<Verdict<>> upload(OriginExchange& origin);
  Task<Verdict<>> upload_while_wanted(OriginExchange& origin);
  Task<> body_declined();
  Task<Verdict<>> download(OriginExchange& origin);
  Task<Verdict<>> download_tokens(OriginExchange& origin, ResponseHead& head);
  Task<Verdict<ResponseHead>> final_head(OriginExchange& origin);
  Task<Verdict<>> switch_to_websocket(OriginExchange& origin, ResponseHead& head);

  ClientExchange& client_;
  RequestBody& body_;
  FlowOutcome& outcome_;
  BodyNeeds needs_;
  bool reply_ended_ = false;
  Signal reply_ends_;
  Cut cut_ = Cut::reset;
};

}  // namespace postern
