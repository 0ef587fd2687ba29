// The listener that all of a node's pods share. It goes by a client's address alone, and hands the
// socket to the proxy: this process reads none of a sandbox's bytes.
#pragma once

#include "app/kubernetes/turn_away_log.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {

class PodListener {
 public:
  PodListener(UniqueFd socket, const Config& config, ProxyWorkers& proxy, PodSessions& pods,
              TurnAwayLog& log);

 private:
  using Identified = std::expected<AdoptClient, TurnedAway>;

  Task<> accept_clients();
  Task<> serve(UniqueFd client, IpAddress source);
  Task<Identified> identify(IpAddress source);
  static Task<> turn_away(UniqueFd client, PodCause cause);

  Listener listener_;
  const Config& config_;
  ProxyWorkers& proxy_;
  PodSessions& pods_;
  TurnAwayLog& log_;
  std::multiset<IpAddress> waiting_;
  std::size_t in_transit_ = 0;
  Signal handed_over_;
  Jobs farewells_;
  Jobs jobs_;
};

}  // namespace postern
