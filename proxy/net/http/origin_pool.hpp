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

  // One connection from the sandbox. It must outlive its exchanges, and the pool must outlive it.
  class Client {
   public:
    explicit Client(OriginPool& pool) : pool_(pool) {}
    Client(const Client&) = delete;
    Client& operator=(const Client&) = delete;
    ~Client() {
      if (is_known_) pool_.forget(*this);
    }

   private:
    friend class OriginPool;
    OriginPool& pool_;
    bool is_known_ = false;
    bool has_login_ = false;
  };

  // What a request asks of its connection.
  struct Wish {
    Client* client = nullptr;
    Preference preference = Preference::http1;
    bool logs_in = false;     // so that the connection is its client's alone from now on
    bool repeatable = false;  // it does no harm if the origin gets it twice
    bool rewindable = false;  // its body is short enough to be kept
  };

  // The grant and `security` must outlive these.
  // An exchange on a connection that has room and whose address the grant permits, else a new one.
  Task<Opened> open(std::shared_ptr<Dialer> dialer, const LoggedGrant& grant,
                    const Security& security, Wish wish);
  // After `hints_at_http2`: whether the origin takes HTTP/2, which later requests then use.
  Task<bool> switch_to_http2(std::shared_ptr<Dialer> dialer, const LoggedGrant& grant,
                             const Security& security);
  // Whether the origin turns HTTP/1 away before a head is whole, and so acts on no such request.
  static Task<bool> turns_http1_away(std::shared_ptr<Dialer> dialer, const LoggedGrant& grant,
                                     const Security& security);
  // After one died in the pool: closes the others that hold no login.
  void distrust(const Destination& destination);
  // Closes the connections for which `unwanted` holds, each as soon as it is idle.
  void close_idle(const std::function<bool(const Peer&)>& unwanted);

 private:
  struct Idle {
    Dialled connection;
    Clock::time_point since;
    std::optional<std::chrono::seconds> promised;  // by the origin's Keep-Alive
    const Client* user;                            // the last one, unless that has gone
    bool has_login;
  };
  struct Multiplexed {
    std::shared_ptr<Http2Origin> origin;
    const Client* logged_in;  // whose alone it is, if anyone's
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
  using Shared = std::list<Multiplexed>;

  Task<Opened> dial_or_wait(Dialer& dialer, const LoggedGrant& grant, const Security& security,
                            Wish wish);
  Task<Opened> dial_http1(Dialer& dialer, const LoggedGrant& grant, const Security& security,
                          Wish wish);
  Task<Opened> dial_http2(Dialer& dialer, const LoggedGrant& grant, const Security& security,
                          Wish wish);
  Task<> serve(Shared::iterator entry);
  bool make_room_to_share();
  std::optional<HttpVersion> only_version(const Grant& grant, const Security& security) const;
  void note_only_version(const Grant& grant, const Security& security,
                         std::optional<HttpVersion> version);

  std::unique_ptr<OriginExchange> http1_exchange(Dialled dialled, History history, Wish wish);
  std::unique_ptr<OriginExchange> share(Dialer& dialer, const Grant& grant,
                                        const Security& security, Wish wish);
  std::unique_ptr<OriginExchange> take_idle(Dialer& dialer, const Grant& grant,
                                            const Security& security, Wish wish, bool with_login);
  template <bool has_login>
  Http1OriginExchange::Recycle recycler_for(const Client* user);
  void forget(const Client& client);
  Task<> expire_idle();

  std::list<Idle> idle_;  // the oldest first
  Shared shared_;
  std::vector<Known> known_;  // the oldest first
  std::vector<Dial*> dials_;
  Jobs expiry_;
  Jobs serving_;
};

}  // namespace postern
