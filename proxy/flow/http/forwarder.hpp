#pragma once

#include "proxy/flow/http/request_body.hpp"
#include "proxy/session/flow.hpp"
#include "proxy/wire/secrets/masking.hpp"

namespace postern {

// As the log and the budget count them.
std::uint64_t bytes_in_head(const RequestHead& request);

// Streams one request to an origin and its reply back, both at once.
class Forwarder {
 public:
  Forwarder(ClientExchange& client, RequestBody& body, FlowOutcome& outcome)
      : client_(client), body_(body), outcome_(outcome) {}

  // With a mask, no secret that it covers reaches the client.
  Task<Verdict<>> run(OriginExchange& origin, std::shared_ptr<const Mask> mask);

  // Until then, a failure can still be answered with a reply of our own.
  bool reply_begun() const { return outcome_.status != 0; }
  bool reply_ended() const { return reply_ended_; }
  // Whether `run` can send the whole request once more.
  bool can_replay() const { return can_replay_ && !reply_begun(); }
  // How the reply is to break off after a failure.
  Cut cut() const { return cut_; }

 private:
  Task<Verdict<>> upload(OriginExchange& origin);
  Task<Verdict<>> upload_while_wanted(OriginExchange& origin);
  Task<> body_declined();
  Task<Verdict<>> download(OriginExchange& origin);
  Task<Verdict<ResponseHead>> final_head(OriginExchange& origin);
  Task<Verdict<>> switch_to_websocket(OriginExchange& origin, ResponseHead& head);
  void keep_for_replay(const OriginExchange& origin, std::string_view piece);
  Task<Verdict<>> write_masked(BodyMasker& masker, std::string_view piece);

  ClientExchange& client_;
  RequestBody& body_;
  FlowOutcome& outcome_;
  std::shared_ptr<const Mask> mask_;
  MemoryCharge replay_charge_;
  std::string replay_;                      // the body so far
  std::optional<Fields> request_trailers_;  // once the body has ended
  bool can_replay_ = true;
  bool reply_ended_ = false;
  Signal reply_ends_;
  Cut cut_ = Cut::reset;
};

}  // namespace postern
