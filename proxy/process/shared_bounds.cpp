#include "proxy/process/shared_bounds.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <limits>

#include "proxy/core/limits.hpp"

namespace postern {
namespace {

// For the first worker's own, audit files in rotation, and the exits of a new session.
constexpr std::ptrdiff_t uncounted_descriptors = 32;

// Idle connections to origins go first, and then the newest of the sandbox's.
void cut_back_session(LiveSession& live, Resource resource, std::size_t share) {
  const auto is_over = [&] { return live.holdings->held(resource) > share; };
  if (!is_over()) return;
  const Holdings::Scope session(live.holdings);
  const Refusal refusal{Reason::limit_exceeded,
                        "connections were closed to make room for others: " +
                            live.holdings->excess_of(resource).message};
  live.origins.close_idle([](const Peer& /*peer*/) { return true; });
  if (!is_over() || live.connections.size() == 0) return;
  Connection(live, Intake::proxy, "").begin_tunnel(std::nullopt).refuse(refusal);
  live.session.blame_closing_on(&refusal);
  while (is_over() && live.connections.size() > 0) live.connections.cancel_newest();
  live.session.blame_closing_on(nullptr);
}

}  // namespace

SharedBounds::SharedBounds(LiveSessions& sessions) {
  for (const Resource resource : {Resource::memory, Resource::descriptors}) {
    relief_.spawn(relieve_shortages(resource, [resource, &sessions](std::size_t share) {
      for (auto& [id, live] : sessions) cut_back_session(*live, resource, share);
    }));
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
