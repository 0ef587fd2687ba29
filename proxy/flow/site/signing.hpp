// One session's requests for signatures of commits and tags.
#pragma once

#include "proxy/net/http/exchange.hpp"
#include "proxy/session/session.hpp"

namespace postern {

class GitSigning {
 public:
  explicit GitSigning(Channel& broker) : broker_(broker) {}

  // The armored signature of the request's body. Past its rate, a session waits.
  Task<Verdict<std::string>> sign(Session& session, ClientExchange& client);

 private:
  Task<> wait_for_turn();

  Channel& broker_;
  std::size_t open_ = 0;
  Clock::time_point paid_until_;
};

}  // namespace postern
