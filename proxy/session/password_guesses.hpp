#pragma once

#include <map>

#include "proxy/core/reason.hpp"
#include "proxy/core/time.hpp"

namespace postern {

// Slows the guessing of a listener's password, by the client's address. An address that has used up
// its guesses is refused even the right one, or the answer would still tell the two apart.
class PasswordGuesses {
 public:
  Verdict<> check(const std::string& source, Clock::time_point now = Clock::now()) const;
  void count_wrong(const std::string& source, Clock::time_point now = Clock::now());

 private:
  friend class MemoryOfSession;
  std::map<std::string, Clock::time_point> forgiven_at_;
  Clock::time_point others_forgiven_at_;  // those that the table has no room for
};

}  // namespace postern
