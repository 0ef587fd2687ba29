#pragma once

#include "proxy/net/exchange.hpp"
#include "proxy/session/flow.hpp"
#include "proxy/wire/masking.hpp"

namespace postern {

// As the log and the budget count them.
std::uint64_t bytes_in_head(const RequestHead& request);

// Streams one request to an origin and its reply back, both at once.
class Forwarder {
 public:
  Forwarder(ClientExchange& client, FlowOutcome& outcome) : client_(client), outcome_(outcome) {}

  // With a mask, no secret that it covers reaches the client.
  Task<Verdict<>> run(OriginExchange& origin, std::shared_ptr<const Mask> mask);

  // Until then, a failure can still be answered with a reply of our own.
  bool reply_begun() const { return outcome_.status != 0; }
  bool reply_ended() const { return reply_ended_; }
  // How the reply is to break off after a failure.
  Cut cut() const { return cut_; }

 private:
  Task<Verdict<>> upload(OriginExchange& origin);
  Task<Verdict<>> upload_while_wanted(OriginExchange& origin);
  Task<> body_declined();
  Task<Verdict<>> download(OriginExchange& origin);
  Task<Verdict<ResponseHead>> final_head(OriginExchange& origin);
  Task<Verdict<>> write_masked(BodyMasker& masker, std::string_view piece);

  ClientExchange& client_;
  FlowOutcome& outcome_;
  std::shared_ptr<const Mask> mask_;
  bool reply_ended_ = false;
  Signal reply_ends_;
  Cut cut_ = Cut::reset;
};

}  // namespace postern
