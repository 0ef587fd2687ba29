// The judging of one request to a model, whether it is an HTTP request or a WebSocket's message.
#pragma once

#include <list>

#include "proxy/flow/connection.hpp"
#include "proxy/flow/llm/token_meter.hpp"
#include "proxy/net/http/exchange.hpp"
#include "proxy/wire/llm/request_reader.hpp"

namespace postern {

// The request's own flow is decided by what its start names. Each URL, and whatever comes later in
// a long body, is a flow within that one: decided, asked about, logged and revoked as any other.
class ModelCall {
 public:
  ModelCall(Connection& connection, ClientExchange& client, Flow& flow, LlmRoute route);
  void read_body_of(const RequestHead& head);
  void read_message();

  // The next piece of the request. One that can't be read is for `take_content` or `judge`.
  Task<> read(std::string_view piece, bool last);
  bool is_readable() const { return !fault_; }
  // What has been named since the last call.
  std::shared_ptr<const Content> take_content();
  // Once its flow is open: whether all that has been read may be sent.
  Task<Verdict<>> judge();

  // The provider has the request, or acts as if it had.
  void note_sent();
  TokenMeter& meter() { return meter_; }
  const LlmFindings& findings() const { return findings_; }
  bool guards_method() const { return guards_method_; }
  // After the last piece.
  bool has_read_batch_file() const { return has_read_batch_file_; }
  bool begins_reply() const { return begins_reply_; }

 private:
  struct Part {
    Part(Connection& connection, Attempt attempt)
        : flow(connection.begin_request(std::move(attempt))) {}
    Flow flow;
    MemoryCharge charge{sizeof(Part) + 2 * flow.attempt().value().path.size()};
  };

  Task<Verdict<>> judge_late_content();
  Task<Verdict<>> judge_reach(Reach reach);
  Flow& begin_part(Attempt attempt);
  std::unexpected<Refusal> refuse_for(Flow& part, Refusal refusal);

  Connection& connection_;
  ClientExchange& client_;
  Flow& flow_;
  LlmRoute route_;
  LlmFindings findings_;
  std::unique_ptr<LlmRequestReader> reader_;  // until the last piece
  std::optional<Refusal> fault_;
  std::size_t judged_actions_ = 0;
  std::size_t judged_reaches_ = 0;
  std::list<Part> parts_;
  MemoryCharge charge_;
  TokenMeter meter_{flow_};
  bool guards_method_ = false;
  bool has_read_batch_file_ = false;
  bool begins_reply_ = true;
};

// Decides, asks and logs, for a flow that dials nothing itself.
Task<Verdict<>> admit_within(Flow& flow, ClientExchange& client);

}  // namespace postern
