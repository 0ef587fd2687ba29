#include "proxy/net/http/origin_pool.hpp"

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/net/http/http2_origin.hpp"

namespace postern {
namespace {

// A connection that has said nothing for this long since a request may have died unannounced, as
// when a laptop changes networks. Its streams are left alone, since the origin may just be slow.
constexpr std::chrono::seconds suspect_http2_silence{3};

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
                                          const Security& security, Preference preference) {
  while (true) {
    const auto only = only_version(grant, security);
    const bool wants_http2 = preference == Preference::http2 ||
                             (preference == Preference::http1 && only == HttpVersion::http2);
    if (wants_http2 && only != HttpVersion::http11) {
      if (auto exchange = share(*dialer, grant, security)) co_return std::move(exchange);
      auto opened = co_await dial_or_wait(*dialer, grant, security);
      if (!opened || *opened) co_return std::move(opened);
      continue;
    }
    if (auto idle = take_idle(*dialer, grant, security)) {
      co_return http1_exchange(std::move(*idle), History::reused);
    }
    // With TLS it costs nothing to see whether the origin has learnt HTTP/2 since.
    if (wants_http2 && security.verified) {
      co_return co_await dial_http2(*dialer, grant, security);
    }
    auto opened = co_await dial_http1(*dialer, grant, security);
    if (opened || preference != Preference::http1 || !rejected_alpn(opened.error())) {
      co_return std::move(opened);
    }
    note_only_version(grant, security, HttpVersion::http2);
  }
}

Task<bool> OriginPool::switch_to_http2(std::shared_ptr<Dialer> dialer, const LoggedGrant& grant,
                                       const Security& security) {
  const auto only = only_version(grant, security);
  if (only == HttpVersion::http2) co_return true;
  if (only && security.verified) co_return false;
  const auto opened = co_await dial_http2(*dialer, grant, security);
  if (!opened || !*opened || (*opened)->version() != HttpVersion::http2) co_return false;
  note_only_version(grant, security, HttpVersion::http2);
  co_return true;
}

// Gives null when the pool is to be looked at again.
Task<OriginPool::Opened> OriginPool::dial_or_wait(Dialer& dialer, const LoggedGrant& grant,
                                                  const Security& security) {
  const auto under_way = std::ranges::find_if(
      dials_, [&](const Dial* dial) { return dial->target.is(grant, security); });
  if (under_way != dials_.end()) {
    const auto outcome = (*under_way)->outcome;
    co_await outcome->over;
    if (!outcome->failed) co_return nullptr;
    // Each gets a failure of its own, and none waits for all the others' in turn.
    co_return co_await dial_http2(dialer, grant, security);
  }
  const Dial dial(*this, {grant.destination(), security});
  auto opened = co_await dial_http2(dialer, grant, security);
  dial.outcome->failed = !opened;
  co_return std::move(opened);
}

Task<OriginPool::Opened> OriginPool::dial_http1(Dialer& dialer, const LoggedGrant& grant,
                                                const Security& security) {
  auto dialling = !security.verified ? dialer.dial_plain_http(grant)
                                     : dialer.dial_verified(grant, Alpn::http1, security.identity);
  auto dialled = co_await dialling;
  if (!dialled) co_return pass(dialled);
  co_return http1_exchange(std::move(*dialled), History::fresh);
}

// Under TLS the origin chooses the version. Without, it is greeted in HTTP/2 before any request,
// and null says that it did not greet back.
Task<OriginPool::Opened> OriginPool::dial_http2(Dialer& dialer, const LoggedGrant& grant,
                                                const Security& security) {
  const bool plain = !security.verified;
  auto dialling = plain ? dialer.dial(grant)
                        : dialer.dial_verified(grant, Alpn::http1_or_http2, security.identity);
  auto dialled = co_await dialling;
  if (!dialled) co_return pass(dialled);
  if (!plain && !dialled->speaks_http2) {
    note_only_version(grant, security, HttpVersion::http11);
    co_return http1_exchange(std::move(*dialled), History::fresh);
  }
  if (!make_room_to_share()) {
    co_return refuse(Reason::limit_exceeded, "this session is using {} HTTP/2 origin connections",
                     limits::http2_origin_connections);
  }
  const auto origin = std::make_shared<Http2Origin>(std::move(*dialled));
  serving_.spawn(serve(shared_.insert(shared_.end(), origin)));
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

Task<> OriginPool::serve(Shared::iterator origin) {
  co_await (*origin)->run();
  shared_.erase(origin);
}

bool OriginPool::make_room_to_share() {
  if (shared_.size() < limits::http2_origin_connections) return true;
  const auto idle = std::ranges::find_if(
      shared_, [](const auto& origin) { return origin->is_idle() && origin->has_room(); });
  if (idle != shared_.end()) (*idle)->retire();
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

std::unique_ptr<OriginExchange> OriginPool::http1_exchange(Dialled dialled, History history) {
  return std::make_unique<Http1OriginExchange>(
      std::move(dialled), history, [this](Dialled connection) { keep(std::move(connection)); });
}

std::unique_ptr<OriginExchange> OriginPool::share(Dialer& dialer, const Grant& grant,
                                                  const Security& security) {
  // One slow origin must not use up the session's connections.
  const bool can_choose = shared_.size() < limits::http2_origin_connections / 2;
  for (const auto& origin : shared_) {
    if (can_choose && origin->silence() > suspect_http2_silence) continue;
    if (serves_grant(origin->peer(), dialer, grant, security) && origin->has_room()) {
      return origin->open_exchange();
    }
  }
  return nullptr;
}

std::optional<Dialled> OriginPool::take_idle(Dialer& dialer, const Grant& grant,
                                             const Security& security) {
  for (auto at = idle_.end(); at != idle_.begin();) {
    if (!serves_grant((--at)->connection.peer, dialer, grant, security)) continue;
    Dialled connection = std::move(at->connection);
    at = idle_.erase(at);
    if (is_quiet(*connection.stream)) return connection;
  }
  return std::nullopt;
}

void OriginPool::keep(Dialled connection) {
  if (idle_.size() == limits::idle_origin_connections) idle_.pop_front();
  idle_.push_back({std::move(connection), Clock::now() + limits::origin_idle_time});
  if (expiry_.size() == 0) expiry_.spawn(expire_idle());
}

void OriginPool::close_idle(const std::function<bool(const Peer&)>& unwanted) {
  idle_.remove_if([&](const Idle& idle) { return unwanted(idle.connection.peer); });
  for (const auto& origin : shared_) {
    if (unwanted(origin->peer())) origin->retire();
  }
}

Task<> OriginPool::expire_idle() {
  while (!idle_.empty()) {
    co_await sleep_until(idle_.front().expires);
    const auto now = Clock::now();
    while (!idle_.empty() && idle_.front().expires <= now) idle_.pop_front();
  }
}

}  // namespace postern
