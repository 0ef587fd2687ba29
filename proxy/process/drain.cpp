#include "proxy/process/drain.hpp"

#include <algorithm>

namespace postern {

Task<> drain_sessions(LiveSessions& sessions) {
  for (auto& [id, live] : sessions) {
    live->exits.cancel();
    live->session.begin_draining();
    live->draining = true;
    live->drain_began.notify();
  }
  const auto is_busy = [](const auto& entry) {
    return entry.second->session.has_flows() || entry.second->connections_to_drain > 0;
  };
  do {
    co_await sleep_for(std::chrono::milliseconds(10));
  } while (has_blocked_sockets() || std::ranges::any_of(sessions, is_busy));
}

}  // namespace postern
