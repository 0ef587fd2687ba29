#include "proxy/net/http/origin_pool.hpp"

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/net/http/http2_origin.hpp"
#include "proxy/wire/http/http2.hpp"

namespace postern {
namespace {

// A connection that has said nothing for this long since a request may have died unannounced, as
// when a laptop changes networks. Its streams are left alone, since the origin may just be slow.
constexpr std::chrono::seconds suspect_http2_silence{3};
constexpr std::chrono::milliseconds prompt_answer_time{500};

// Whatever an idle origin says, a close included, makes its connection unfit.
bool is_quiet(Stream& stream) {
  return stream.socket().backlog() == 0 && stream.socket().input().empty() &&
         !stream.socket().has_news();
}

bool serves_grant(const Peer& peer, Dialer& dialer, const Grant& grant,
                  const OriginPool::Security& security) {
  return peer.destination() == grant.destination() && peer.verified() == security.verified &&
         peer.identity() == security.identity && dialer.check(grant, peer);
}

// OpenSSL's words for the alert of a server that takes none of the protocols on offer.
bool rejected_alpn(const Refusal& refusal) {
  return refusal.reason == Reason::origin_tls_failed &&
         refusal.detail.ends_with("no application protocol");
}

// The origin's clock started before ours, and a request takes time to reach it.
Clock::duration safe_part_of(std::chrono::seconds promised) {
  const Clock::duration whole = promised;
  return whole - std::min<Clock::duration>(whole / 2, std::chrono::seconds(1));
}

Task<Verdict<Dialled>> dial_for_http1(Dialer& dialer, const LoggedGrant& grant,
                                      const OriginPool::Security& security) {
  return security.verified ? dialer.dial_verified(grant, Alpn::http1, security.identity)
                           : dialer.dial_plain_http(grant);
}

Task<bool> closes_or_greets_in_http2(Stream& stream) {
  while (!opens_with_settings(stream.input().view())) {
    const auto received = co_await stream.receive();
    const bool is_silent = stream.input().empty();
    if (received != Received::data) co_return is_silent;
    if (stream.input().view().front() != 0) co_return false;
  }
  co_return true;
}

}  // namespace

// A connection under way that may speak HTTP/2, and so serve the requests that come meanwhile.
class OriginPool::Dial {
 public:
  struct Outcome {
    Signal over;
    bool failed = false;
  };

  Dial(OriginPool& pool, Target wanted) : target(std::move(wanted)), pool_(pool) {
    pool_.dials_.push_back(this);
  }
  Dial(const Dial&) = delete;
  Dial& operator=(const Dial&) = delete;
  ~Dial() {
    std::erase(pool_.dials_, this);
    outcome->over.notify();
  }

  Target target;
  std::shared_ptr<Outcome> outcome = std::make_shared<Outcome>();

 private:
  OriginPool& pool_;
};

Task<OriginPool::Opened> OriginPool::open(std::shared_ptr<Dialer> dialer, const LoggedGrant& grant,
                                          const Security& security, Wish wish) {
  const Preference preference = wish.preference;
  Client& client = *wish.client;
  client.is_known_ = true;
  if (client.has_login_) {
    Wish own = wish;
    own.logs_in = true;
    auto exchange = take_idle(*dialer, grant, security, own, true);
    if (!exchange && preference != Preference::http1_or_nothing) {
      exchange = share(*dialer, grant, security, own);
    }
    if (exchange) co_return std::move(exchange);
  }
  client.has_login_ = client.has_login_ || wish.logs_in;
  while (true) {
    const auto only = only_version(grant, security);
    const bool wants_http2 = preference == Preference::http2 ||
                             (preference == Preference::http1 && only == HttpVersion::http2);
    if (wants_http2 && only != HttpVersion::http11) {
      if (auto exchange = share(*dialer, grant, security, wish)) co_return std::move(exchange);
      auto dialling = wish.logs_in ? dial_http2(*dialer, grant, security, wish)
                                   : dial_or_wait(*dialer, grant, security, wish);
      auto opened = co_await dialling;
      if (!opened || *opened) co_return std::move(opened);
      continue;
    }
    if (auto idle = take_idle(*dialer, grant, security, wish, false)) co_return std::move(idle);
    // With TLS it costs nothing to see whether the origin has learnt HTTP/2 since.
    if (wants_http2 && security.verified) {
      co_return co_await dial_http2(*dialer, grant, security, wish);
    }
    auto opened = co_await dial_http1(*dialer, grant, security, wish);
    if (preference != Preference::http1) co_return std::move(opened);
    if (!opened && rejected_alpn(opened.error())) {
      note_only_version(grant, security, HttpVersion::http2);
      continue;
    }
    // A body that is not kept gets one try, so the origin's version must be known first.
    if (!opened || wish.rewindable || only || !security.verified || !(*opened)->could_refuse()) {
      co_return std::move(opened);
    }
    opened->reset();
    opened = co_await dial_http2(*dialer, grant, security, wish);
    if (opened && (*opened)->version() == HttpVersion::http2) {
      note_only_version(grant, security, HttpVersion::http2);
    }
    co_return std::move(opened);
  }
}

Task<bool> OriginPool::turns_http1_away(std::shared_ptr<Dialer> dialer, const LoggedGrant& grant,
                                        const Security& security) {
  const auto began = Clock::now();
  const auto dialled = co_await dial_for_http1(*dialer, grant, security);
  if (!dialled) co_return false;
  // One round trip and little more: an origin that does read HTTP/1 closes too, once it tires of
  // waiting for the rest, and some wait only a second.
  const auto patience = std::min<Clock::duration>(
      (Clock::now() - began) / (security.verified ? 2 : 1) + prompt_answer_time,
      limits::version_probe_time);
  // Longer than HTTP/2's preface, and never finished.
  dialled->stream->send(
      fmt::format("OPTIONS * HTTP/1.1\r\nHost: {}\r\n", grant.destination().to_string()));
  const auto turned_away = co_await within(patience, closes_or_greets_in_http2(*dialled->stream));
  co_return turned_away == true;
}

Task<bool> OriginPool::switch_to_http2(std::shared_ptr<Dialer> dialer, const LoggedGrant& grant,
                                       const Security& security) {
  const auto only = only_version(grant, security);
  if (only == HttpVersion::http2) co_return true;
  if (only && security.verified) co_return false;
  const Wish none;
  const auto opened = co_await dial_http2(*dialer, grant, security, none);
  if (!opened || !*opened || (*opened)->version() != HttpVersion::http2) co_return false;
  note_only_version(grant, security, HttpVersion::http2);
  co_return true;
}

// Gives null when the pool is to be looked at again.
Task<OriginPool::Opened> OriginPool::dial_or_wait(Dialer& dialer, const LoggedGrant& grant,
                                                  const Security& security, Wish wish) {
  const auto under_way = std::ranges::find_if(
      dials_, [&](const Dial* dial) { return dial->target.is(grant, security); });
  if (under_way != dials_.end()) {
    const auto outcome = (*under_way)->outcome;
    co_await outcome->over;
    if (!outcome->failed) co_return nullptr;
    // Each gets a failure of its own, and none waits for all the others' in turn.
    co_return co_await dial_http2(dialer, grant, security, wish);
  }
  const Dial dial(*this, {grant.destination(), security});
  auto opened = co_await dial_http2(dialer, grant, security, wish);
  dial.outcome->failed = !opened;
  co_return std::move(opened);
}

Task<OriginPool::Opened> OriginPool::dial_http1(Dialer& dialer, const LoggedGrant& grant,
                                                const Security& security, Wish wish) {
  auto dialled = co_await dial_for_http1(dialer, grant, security);
  if (!dialled) co_return pass(dialled);
  co_return http1_exchange(std::move(*dialled), History::fresh, wish);
}

// Under TLS the origin chooses the version. Without, it is greeted in HTTP/2 before any request,
// and null says that it did not greet back.
Task<OriginPool::Opened> OriginPool::dial_http2(Dialer& dialer, const LoggedGrant& grant,
                                                const Security& security, Wish wish) {
  const bool plain = !security.verified;
  auto dialling = plain ? dialer.dial(grant)
                        : dialer.dial_verified(grant, Alpn::http1_or_http2, security.identity);
  auto dialled = co_await dialling;
  if (!dialled) co_return pass(dialled);
  if (!plain && !dialled->speaks_http2) {
    note_only_version(grant, security, HttpVersion::http11);
    co_return http1_exchange(std::move(*dialled), History::fresh, wish);
  }
  if (!make_room_to_share()) {
    co_return refuse(Reason::limit_exceeded, "this session is using {} HTTP/2 origin connections",
                     limits::http2_origin_connections);
  }
  const auto origin = std::make_shared<Http2Origin>(std::move(*dialled));
  serving_.spawn(
      serve(shared_.insert(shared_.end(), {origin, wish.logs_in ? wish.client : nullptr})));
  const auto greeted = co_await within(limits::handshake_time, origin->greeting());
  if (greeted == true) {
    if (only_version(grant, security) == HttpVersion::http11) {
      note_only_version(grant, security, std::nullopt);
    }
    co_return origin->open_exchange();
  }
  origin->retire();
  if (!plain)
    co_return refuse(Reason::origin_failed, "the origin chose HTTP/2 and did not speak it");
  note_only_version(grant, security, HttpVersion::http11);
  co_return nullptr;
}

Task<> OriginPool::serve(Shared::iterator entry) {
  co_await entry->origin->run();
  shared_.erase(entry);
}

bool OriginPool::make_room_to_share() {
  if (shared_.size() < limits::http2_origin_connections) return true;
  const auto idle = std::ranges::find_if(
      shared_, [](const auto& each) { return each.origin->is_idle() && each.origin->has_room(); });
  if (idle != shared_.end()) idle->origin->retire();
  return idle != shared_.end();
}

std::optional<HttpVersion> OriginPool::only_version(const Grant& grant,
                                                    const Security& security) const {
  for (const Known& known : known_) {
    if (known.target.is(grant, {security.verified})) return known.version;
  }
  return std::nullopt;
}

void OriginPool::note_only_version(const Grant& grant, const Security& security,
                                   std::optional<HttpVersion> version) {
  std::erase_if(known_,
                [&](const Known& known) { return known.target.is(grant, {security.verified}); });
  if (!version) return;
  if (known_.size() == limits::known_origin_versions) known_.erase(known_.begin());
  known_.push_back({{grant.destination(), {security.verified}}, *version});
}

// A template, so that the function is small enough to need no allocation.
template <bool has_login>
Http1OriginExchange::Recycle OriginPool::recycler_for(const Client* user) {
  return [this, user](Dialled connection, std::optional<std::chrono::seconds> promised) {
    if (promised == std::chrono::seconds(0)) return;
    if (idle_.size() == limits::idle_origin_connections) idle_.pop_front();
    idle_.push_back({std::move(connection), Clock::now(), promised, user, has_login});
    if (expiry_.size() == 0) expiry_.spawn(expire_idle());
  };
}

std::unique_ptr<OriginExchange> OriginPool::http1_exchange(Dialled dialled, History history,
                                                           Wish wish) {
  auto recycle = wish.logs_in ? recycler_for<true>(wish.client) : recycler_for<false>(wish.client);
  return std::make_unique<Http1OriginExchange>(std::move(dialled), history, std::move(recycle));
}

std::unique_ptr<OriginExchange> OriginPool::share(Dialer& dialer, const Grant& grant,
                                                  const Security& security, Wish wish) {
  // One slow origin must not use up the session's connections.
  const bool can_choose = shared_.size() < limits::http2_origin_connections / 2;
  for (const auto& [origin, logged_in] : shared_) {
    if (logged_in != (wish.logs_in ? wish.client : nullptr)) continue;
    if (can_choose && origin->silence() > suspect_http2_silence) continue;
    if (serves_grant(origin->peer(), dialer, grant, security) && origin->has_room()) {
      return origin->open_exchange();
    }
  }
  return nullptr;
}

std::unique_ptr<OriginExchange> OriginPool::take_idle(Dialer& dialer, const Grant& grant,
                                                      const Security& security, Wish wish,
                                                      bool with_login) {
  for (auto at = idle_.end(); at != idle_.begin();) {
    const bool is_own = (--at)->user == wish.client;
    if (at->has_login != with_login || (with_login && !is_own)) continue;
    if (!serves_grant(at->connection.peer, dialer, grant, security)) continue;
    // A client takes the risk that its own connection has died without Postern too, but no other.
    const auto age = Clock::now() - at->since;
    const bool is_fit = at->promised ? age < safe_part_of(*at->promised)
                                     : is_own || wish.repeatable || age < limits::origin_trust_time;
    if (!is_fit && !at->promised && at->user != nullptr) continue;
    Dialled connection = std::move(at->connection);
    at = idle_.erase(at);
    if (is_fit && is_quiet(*connection.stream)) {
      return http1_exchange(std::move(connection), History::reused, wish);
    }
  }
  return nullptr;
}

void OriginPool::forget(const Client& client) {
  for (auto at = idle_.begin(); at != idle_.end();) {
    const bool is_its = at->user == &client;
    if (is_its) at->user = nullptr;
    at = is_its && at->has_login ? idle_.erase(at) : std::next(at);
  }
  if (!client.has_login_) return;
  // One that retires takes no more requests, whoever comes to have this address.
  for (const auto& [origin, logged_in] : shared_) {
    if (logged_in == &client) origin->retire();
  }
}

void OriginPool::distrust(const Destination& destination) {
  idle_.remove_if([&](const Idle& idle) {
    return !idle.has_login && idle.connection.peer.destination() == destination;
  });
  for (const auto& [origin, logged_in] : shared_) {
    if (logged_in == nullptr && origin->peer().destination() == destination) origin->retire();
  }
}

void OriginPool::close_idle(const std::function<bool(const Peer&)>& unwanted) {
  idle_.remove_if([&](const Idle& idle) { return unwanted(idle.connection.peer); });
  for (const Multiplexed& each : shared_) {
    if (unwanted(each.origin->peer())) each.origin->retire();
  }
}

Task<> OriginPool::expire_idle() {
  while (!idle_.empty()) {
    co_await sleep_until(idle_.front().since + limits::origin_idle_time);
    const auto expired = Clock::now() - limits::origin_idle_time;
    while (!idle_.empty() && idle_.front().since <= expired) idle_.pop_front();
  }
}

}  // namespace postern
