#pragma once

#include "proxy/wire/llm/findings.hpp"
#include "proxy/wire/llm/reply_json.hpp"

namespace postern {

// What one request has cost: as its reply says, or else by the size of both.
class TokenTally {
 public:
  void add(const ReplyEvent& event);
  void add_reply_bytes(std::size_t bytes) { reply_bytes_ += bytes; }

  const Tokens& reported() const { return reported_; }
  bool is_final() const;
  bool has_output() const {
    return text_bytes_ > 0 || reported_.total() + provisional_.total() > 0;
  }
  // No less than `reported` in any count.
  Tokens estimate(const RequestSize& request) const;

 private:
  Tokens reported_;
  Tokens provisional_;  // for an estimate only, since what is charged can't be taken back
  std::uint64_t text_bytes_ = 0;
  std::uint64_t reply_bytes_ = 0;
  bool is_final_ = false;
};

}  // namespace postern
