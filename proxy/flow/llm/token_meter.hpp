#pragma once

#include "proxy/session/flow.hpp"
#include "proxy/wire/llm/tally.hpp"

namespace postern {

// Charges one request's tokens to its flow, as soon as each count is known.
class TokenMeter {
 public:
  explicit TokenMeter(Flow& flow) : flow_(flow) {}
  TokenMeter(const TokenMeter&) = delete;
  TokenMeter& operator=(const TokenMeter&) = delete;
  ~TokenMeter() { settle(); }

  // The provider has the request. From here on it is not free, whatever becomes of the reply.
  void begin(const RequestSize& size) { owed_ = size; }
  void note_status(std::uint64_t status);
  void count(const ReplyEvent& event);
  void count_bytes(std::size_t bytes) { tally_.add_reply_bytes(bytes); }
  // Charges an estimate, unless the reply gave its usage. Only the first call counts.
  void settle();

 private:
  void charge_up_to(const Tokens& tokens);

  Flow& flow_;
  TokenTally tally_;
  Tokens charged_;
  std::optional<RequestSize> owed_;
  bool was_turned_down_ = false;
  bool is_settled_ = false;
};

}  // namespace postern
