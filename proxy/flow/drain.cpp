#include "proxy/flow/drain.hpp"

#include <algorithm>

namespace postern {

Task<> drain_sessions(LiveSessions& sessions) {
  for (auto& [id, live] : sessions) {
    live->exits.cancel();
    live->session.begin_draining();
  }
  const auto is_busy = [](const auto& entry) { return entry.second->session.has_flows(); };
  do {
    co_await sleep_for(std::chrono::milliseconds(10));
  } while (has_blocked_sockets() || std::ranges::any_of(sessions, is_busy));
}

}  // namespace postern
