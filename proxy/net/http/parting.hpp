// Tells a server's connections that their clients are to move on to its successor.
#pragma once

#include <optional>

#include "proxy/io/loop.hpp"

namespace postern {

// It must outlive whatever waits for it.
class Parting {
 public:
  // Requests are still served, and each connection ends when that costs its client nothing.
  void begin();
  // Idle connections end at once.
  void stop_taking_requests();

  bool has_begun() const { return grace_ends_.has_value(); }
  bool takes_requests() const { return takes_requests_; }
  // Whether a client that is never idle has had its time.
  bool is_overdue() const;

  Task<> begun();
  // For a connection that is idle now: finishes when it has been so for long enough to be closed.
  Task<> patience(Clock::duration usual);

 private:
  Task<> requests_stopped();

  std::optional<Clock::time_point> grace_ends_;
  bool takes_requests_ = true;
  Signal changed_;
};

}  // namespace postern
