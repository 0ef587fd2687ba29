#pragma once

#include "proxy/net/http/exchange.hpp"

namespace postern {

// A request's body, which streams unless something must see all of it before any is sent.
class RequestBody {
 public:
  // `session_bytes` counts what all of a session's requests hold.
  RequestBody(ClientExchange& client, std::size_t& session_bytes)
      : client_(client), session_bytes_(session_bytes) {}
  RequestBody(const RequestBody&) = delete;
  RequestBody& operator=(const RequestBody&) = delete;
  ~RequestBody() { session_bytes_ -= bytes_.size(); }

  // Reads all of it, which can be done once. Refuses one that is too large.
  Task<Verdict<>> hold();
  bool is_held() const { return is_held_; }
  std::string_view held() const { return bytes_; }

  // As `Exchange::read_body`, whether or not it is held.
  Task<Verdict<std::string_view>> read() { return is_held_ ? read_held() : client_.read_body(); }

 private:
  Task<Verdict<std::string_view>> read_held();

  ClientExchange& client_;
  std::size_t& session_bytes_;
  std::string bytes_;
  std::size_t given_out_ = 0;
  bool is_held_ = false;
};

}  // namespace postern
