#include "app/kubernetes/turn_away_log.hpp"

namespace postern {
namespace {

constexpr std::chrono::minutes turn_away_period{1};
constexpr std::size_t turn_away_kinds = 128;

}  // namespace

TurnAwayLog::TurnAwayLog(ProxyWorkers& proxy, NodeStatus& status) : proxy_(proxy), status_(status) {
  timer_.spawn(flush_periodically());
}

void TurnAwayLog::add(const TurnedAway& client) {
  ++status_.turned_away[code_of(client.cause)];
  if (const auto known = repeats_.find(client); known != repeats_.end()) {
    ++known->second;
  } else if (repeats_.size() < turn_away_kinds) {
    repeats_.emplace(client, 0);
    write(client, 1);
  } else {
    ++of_other_kinds_[client.cause];
  }
}

void TurnAwayLog::flush() {
  for (const auto& [client, count] : std::exchange(repeats_, {})) {
    if (count > 0) write(client, count);
  }
  for (const auto& [cause, count] : std::exchange(of_other_kinds_, {})) {
    proxy_.of("").notify(ClientsTurnedAway{{{"cause", code_of(cause)}}, count});
  }
}

Task<> TurnAwayLog::flush_periodically() {
  while (true) {
    co_await sleep_for(turn_away_period);
    flush();
  }
}

void TurnAwayLog::write(const TurnedAway& client, std::uint64_t count) {
  proxy_.of("").notify(ClientsTurnedAway{{{"source", client.source.to_string()},
                                          {"cause", code_of(client.cause)},
                                          {"namespace", client.tenant},
                                          {"pod", client.pod}},
                                         count});
}

}  // namespace postern
