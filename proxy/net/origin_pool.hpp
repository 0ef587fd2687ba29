#pragma once

#include <list>

#include "proxy/net/dialer.hpp"
#include "proxy/net/exchange.hpp"

namespace postern {

// One session's connections to origins. It must outlive its exchanges.
class OriginPool {
 public:
  enum class Security { plain, verified };

  // An exchange on an idle connection whose address the grant permits, else on a new one.
  Task<Verdict<std::unique_ptr<OriginExchange>>> open(std::shared_ptr<Dialer> dialer,
                                                      const Grant& grant, Security security);
  // Closes the idle connections for which `unwanted` holds.
  void close_idle(const std::function<bool(const Peer&)>& unwanted);

 private:
  struct Idle {
    Dialled connection;
    Clock::time_point expires;
  };

  std::optional<Dialled> take_idle(Dialer& dialer, const Grant& grant, Security security);
  void keep(Dialled connection);
  Task<> expire_idle();

  std::list<Idle> idle_;  // the oldest first
  Jobs expiry_;
};

}  // namespace postern
