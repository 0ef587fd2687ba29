#pragma once

#include <list>
#include <vector>

#include "proxy/net/dial/dialer.hpp"
#include "proxy/net/http/exchange.hpp"
#include "proxy/net/http/http1_origin.hpp"

namespace postern {

class Http2Origin;

// One session's connections to origins. It must outlive its exchanges.
class OriginPool {
 public:
  struct Security {
    bool verified = false;
    std::shared_ptr<const ClientIdentity> identity;
    bool operator==(const Security&) const = default;
  };
  // The version to use, unless the origin speaks only the other.
  enum class Preference { http1, http2, http1_or_nothing };
  using Opened = Verdict<std::unique_ptr<OriginExchange>>;

  // The grant and `security` must outlive these.
  // An exchange on a connection that has room and whose address the grant permits, else a new one.
  Task<Opened> open(std::shared_ptr<Dialer> dialer, const LoggedGrant& grant,
                    const Security& security, Preference preference = Preference::http1);
  // After `hints_at_http2`: whether the origin takes HTTP/2, which later requests then use.
  Task<bool> switch_to_http2(std::shared_ptr<Dialer> dialer, const LoggedGrant& grant,
                             const Security& security);
  // Closes the connections for which `unwanted` holds, each as soon as it is idle.
  void close_idle(const std::function<bool(const Peer&)>& unwanted);

 private:
  struct Idle {
    Dialled connection;
    Clock::time_point expires;
  };

  struct Target {
    Destination destination;
    Security security;
    bool is(const Grant& grant, const Security& wanted) const {
      return security == wanted && destination == grant.destination();
    }
  };
  // An origin that was seen to speak one version alone.
  struct Known {
    Target target;
    HttpVersion version;
  };
  class Dial;
  using History = Http1OriginExchange::History;
  using Shared = std::list<std::shared_ptr<Http2Origin>>;

  Task<Opened> dial_or_wait(Dialer& dialer, const LoggedGrant& grant, const Security& security);
  Task<Opened> dial_http1(Dialer& dialer, const LoggedGrant& grant, const Security& security);
  Task<Opened> dial_http2(Dialer& dialer, const LoggedGrant& grant, const Security& security);
  Task<> serve(Shared::iterator origin);
  bool make_room_to_share();
  std::optional<HttpVersion> only_version(const Grant& grant, const Security& security) const;
  void note_only_version(const Grant& grant, const Security& security,
                         std::optional<HttpVersion> version);

  std::unique_ptr<OriginExchange> http1_exchange(Dialled dialled, History history);
  std::unique_ptr<OriginExchange> share(Dialer& dialer, const Grant& grant,
                                        const Security& security);
  std::optional<Dialled> take_idle(Dialer& dialer, const Grant& grant, const Security& security);
  void keep(Dialled connection);
  Task<> expire_idle();

  std::list<Idle> idle_;  // the oldest first
  Shared shared_;
  std::vector<Known> known_;  // the oldest first
  std::vector<Dial*> dials_;
  Jobs expiry_;
  Jobs serving_;
};

}  // namespace postern
