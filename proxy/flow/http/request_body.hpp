#pragma once

#include "proxy/io/holdings.hpp"
#include "proxy/net/http/exchange.hpp"

namespace postern {

// The one buffer of a request's body. The body streams, except for what a rule or a signature has
// held to see before the decision, and what is kept to be sent again.
class RequestBody final : public BodySource {
 public:
  // `session_bytes` counts what all of a session's requests hold.
  RequestBody(ClientExchange& client, std::size_t& session_bytes)
      : client_(client), session_bytes_(session_bytes) {}
  ~RequestBody() override { session_bytes_ -= held_bytes_ + parsed_bytes_; }

  // Before `read_body`. These answer `Expect: 100-continue`, since the origin can't yet.
  Task<Verdict<>> hold_more();
  // Gives false, and reads no further, once the body proves longer than `limit`.
  Task<Verdict<bool>> hold_all(std::size_t limit);
  // All of it, up to the most that is ever held.
  Task<Verdict<>> hold();
  std::string_view held() const { return bytes_; }
  // For a credential to be put in, before `read_body`.
  std::string& held_to_fill() { return bytes_; }
  bool is_held() const { return has_ended(); }
  // Counts what was made of the held bytes as held too, for as long as the request lasts.
  Verdict<> charge_parsed(std::size_t bytes);
  // Whether holding failed, so that the body can't be passed on.
  bool is_broken() const { return broken_; }

  // All of it, starting with what is held.
  Task<Verdict<std::string_view>> read_body() override;
  Fields take_trailers() override { return trailers_; }
  Task<> discard_rest();

  // Has `read_body` keep what it gives from now on, while that is short, or stop keeping it.
  void keep_for_replay(bool keep);
  // Has `read_body` start again. False if some of what it gave is gone.
  bool rewind();

 private:
  bool has_ended() const { return ended_ || !client_.request().framing.has_body(); }
  Verdict<> charge(std::size_t& account, std::size_t bytes);
  void update_charge() { charge_.resize(bytes_.size() + parsed_bytes_); }
  void note_end();
  void forget_given();

  ClientExchange& client_;
  std::size_t& session_bytes_;
  std::string bytes_;
  std::size_t given_ = 0;  // of `bytes_`
  std::size_t held_bytes_ = 0;
  std::size_t parsed_bytes_ = 0;
  MemoryCharge charge_;
  Fields trailers_;
  bool ended_ = false;
  bool gave_end_ = false;
  bool broken_ = false;
  bool keeps_ = false;
  bool can_rewind_ = true;
};

}  // namespace postern
