#include "proxy/process/handover.hpp"

#include <algorithm>

#include "proxy/flow/memory.hpp"

namespace postern {
namespace {

constexpr std::chrono::milliseconds retirement_poll_time{20};
// Well below what a channel carries in one message, so that no sandbox can block a takeover.
constexpr std::size_t paused_memory_bytes = 8 * limits::kib * limits::kib;

}  // namespace

template <class Message>
void WorkerHandover::serve(Channel& supervisor) {
  supervisor.serve<Message>(
      [this](Message message, const Descriptors& /*fds*/) { return answer(std::move(message)); });
}

WorkerHandover::WorkerHandover(Channel& supervisor, LiveSessions& sessions) : sessions_(sessions) {
  serve<PauseExits>(supervisor);
  serve<ResumeExits>(supervisor);
  serve<RetireSessions>(supervisor);
  serve<ActivateSession>(supervisor);
  serve<SessionLearned>(supervisor);
}

Task<Result<std::vector<SessionMemory>>> WorkerHandover::answer(PauseExits /*message*/) {
  std::vector<SessionMemory> memories;
  memories.reserve(sessions_.size());
  std::size_t room = paused_memory_bytes;
  for (auto& [id, live] : sessions_) {
    live->session.pause();
    json::value memory = whole_memory_of(*live);
    if (const auto size = write_json(memory).size(); size <= room) {
      room -= size;
    } else {
      tell_successor(*live, std::exchange(memory, json::object()));
    }
    memories.push_back({id, std::move(memory)});
  }
  co_return memories;
}

Task<Result<Done>> WorkerHandover::answer(ResumeExits /*message*/) {
  for (auto& [id, live] : sessions_) {
    live->session.resume();
    if (!live->session.has_successor()) live->telling.cancel();
  }
  co_return Done{};
}

// Sessions may end meanwhile, so nothing of theirs is waited for.
Task<Result<Done>> WorkerHandover::answer(RetireSessions /*message*/) {
  for (auto& [id, live] : sessions_) live->session.retire();
  const auto is_busy = [](const auto& entry) {
    const LiveSession& live = *entry.second;
    return live.exits.size() + live.connections.size() + live.telling.size() > 0;
  };
  do {
    co_await sleep_for(retirement_poll_time);
  } while (has_blocked_sockets() || std::ranges::any_of(sessions_, is_busy));
  co_return Done{};
}

Task<Result<SessionState>> WorkerHandover::answer(ActivateSession message) {
  const auto found = sessions_.find(message.session_id);
  if (found == sessions_.end()) co_return fail("that session has ended");
  LiveSession& live = *found->second;
  if (!live.session.is_on_standby()) co_return fail("that session is being served already");
  recall(live, message.memory);
  live.session.activate();
  co_return SessionState{live.session.policy_number(), live.session.is_frozen()};
}

Task<Result<Done>> WorkerHandover::answer(SessionLearned message) {
  const auto found = sessions_.find(message.session_id);
  if (found == sessions_.end()) co_return fail("that session has ended");
  recall(*found->second, message.memory);
  share_news(*found->second);  // this one may have a successor by now
  co_await next_turn();        // in which the flows close that an answer has taken away
  co_return Done{};
}

}  // namespace postern
