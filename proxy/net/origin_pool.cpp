#include "proxy/net/origin_pool.hpp"

#include "proxy/core/limits.hpp"
#include "proxy/net/http1_origin.hpp"

namespace postern {
namespace {

// Whatever an idle origin says, a close included, makes its connection unfit.
bool is_quiet(Stream& stream) {
  return stream.socket().backlog() == 0 && stream.socket().input().empty() &&
         !stream.socket().has_news();
}

}  // namespace

Task<Verdict<std::unique_ptr<OriginExchange>>> OriginPool::open(std::shared_ptr<Dialer> dialer,
                                                                const Grant& grant,
                                                                Security security) {
  using History = Http1OriginExchange::History;
  const auto recycle = [this](Dialled connection) { keep(std::move(connection)); };
  if (auto idle = take_idle(*dialer, grant, security)) {
    co_return std::make_unique<Http1OriginExchange>(std::move(*idle), History::reused, recycle);
  }
  auto dialling = security == Security::plain ? dialer->dial_plain_http(grant)
                                              : dialer->dial_verified(grant, Alpn::http1);
  auto dialled = co_await dialling;
  if (!dialled) co_return pass(dialled);
  co_return std::make_unique<Http1OriginExchange>(std::move(*dialled), History::fresh, recycle);
}

std::optional<Dialled> OriginPool::take_idle(Dialer& dialer, const Grant& grant,
                                             Security security) {
  for (auto at = idle_.end(); at != idle_.begin();) {
    const Peer& peer = (--at)->connection.peer;
    if (peer.destination() != grant.destination() ||
        peer.verified() != (security == Security::verified) || !dialer.check(grant, peer)) {
      continue;
    }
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
}

Task<> OriginPool::expire_idle() {
  while (!idle_.empty()) {
    co_await sleep_until(idle_.front().expires);
    const auto now = Clock::now();
    while (!idle_.empty() && idle_.front().expires <= now) idle_.pop_front();
  }
}

}  // namespace postern
