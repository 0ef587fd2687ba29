#include "proxy/process/shared_bounds.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <map>

#include "proxy/core/limits.hpp"

namespace postern {
namespace {

// For the first worker's own, audit files in rotation, and the exits of a new session.
constexpr std::ptrdiff_t uncounted_descriptors = 32;

void close_idle_origins(LiveSessions& sessions, Resource resource, std::size_t share) {
  for (auto& [id, live] : sessions) {
    if (!live->holdings->must_give_up(resource, share)) continue;
    const Holdings::Scope session(live->holdings);
    live->origins.close_idle([](const Peer& /*peer*/) { return true; });
  }
}

void close_newest_connections(LiveSession& live, Resource resource, std::size_t share) {
  const auto is_over = [&] {
    return live.connections.size() > 0 && live.holdings->must_give_up(resource, share);
  };
  if (!is_over()) return;
  const Holdings::Scope session(live.holdings);
  const Refusal refusal{Reason::limit_exceeded,
                        "connections were closed to make room for others: " +
                            live.holdings->excess_of(resource).message};
  Connection(live, Intake::proxy, "").begin_tunnel(std::nullopt).refuse(refusal);
  live.session.blame_closing_on(&refusal);
  while (is_over()) live.connections.cancel_newest();
  live.session.blame_closing_on(nullptr);
}

// The heaviest go first, since that may spare the rest.
void cut_back_sessions(LiveSessions& sessions, Resource resource, std::size_t share) {
  std::multimap<std::size_t, LiveSession*, std::greater<>> over;
  for (auto& [id, live] : sessions) {
    if (live->holdings->must_give_up(resource, share)) {
      over.emplace(live->holdings->held(resource), live.get());
    }
  }
  for (const auto& [held, live] : over) close_newest_connections(*live, resource, share);
}

}  // namespace

SharedBounds::SharedBounds(LiveSessions& sessions) {
  for (const Resource resource : {Resource::memory, Resource::descriptors}) {
    relief_.spawn(relieve_shortages(
        resource, std::bind_front(cut_back_sessions, std::ref(sessions), resource),
        std::bind_front(close_idle_origins, std::ref(sessions), resource)));
  }
}

void SharedBounds::set(std::optional<std::uint64_t> memory) {
  static const std::size_t open_files = [] {
    add_overhead(Resource::descriptors, uncounted_descriptors);
    rlimit limit{};
    return ::getrlimit(RLIMIT_NOFILE, &limit) == 0 ? std::size_t{limit.rlim_cur} : 1024;
  }();
  const auto bytes = memory.value_or(std::numeric_limits<std::size_t>::max());
  set_bound(Resource::descriptors, open_files);
  set_bound(Resource::memory, bytes);
  set_bound(Resource::tables, bytes / 4);
  set_bound(Resource::lookups,
            std::min<std::size_t>(limits::all_open_lookups, bytes / limits::memory_per_lookup));
}

}  // namespace postern
