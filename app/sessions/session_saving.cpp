// How a change to a session reaches the disk, even one that is full for a while.
#include "app/output/output.hpp"
#include "app/sessions/sessions.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::chrono::milliseconds saving_retry_time{250};

}  // namespace

Result<> Sessions::save_now(const SupervisedSession& session, Durability durability) {
  if (session.keeping == Keeping::none) return {};
  auto saved = store_.save(session, durability);
  if (saved && unsaved_.erase(session.id) > 0) {
    report({fmt::format("the session {} is saved again", printable(session.name))}, 0);
  }
  return saved;
}

Result<> Sessions::store_change(const std::string& id, Durability durability) {
  const SupervisedSession* session = find(id);
  if (session == nullptr) return {};
  const auto saved = save_now(*session, durability);
  if (saved) return {};
  // Its file allows more than the session has now.
  const auto marked = store_.mark_frozen(id);
  auto failure = fail(
      "the change to the session {} holds, but is not saved yet: {}; if the daemon restarts before "
      "it is, {}",
      printable(session->name), saved.error().message,
      marked ? "the session comes back frozen" : "the change is lost: " + marked.error().message);
  if (unsaved_.insert(id).second) warn(failure.error().message);
  save_failed_.notify();
  return failure;
}

Task<> Sessions::save_until_saved() {
  while (true) {
    while (unsaved_.empty()) co_await save_failed_;
    co_await sleep_for(saving_retry_time);
    for (const auto& id : std::set(unsaved_)) {
      if (const SupervisedSession* session = find(id))
        std::ignore = save_now(*session, Durability::power);
      co_await next_turn();
    }
  }
}

Task<Result<>> Sessions::enforce(std::vector<std::string> ids) {
  std::vector<Task<Result<>>> sendings;
  sendings.reserve(ids.size());
  for (const auto& id : ids) sendings.push_back(send_policy(id));
  auto done = co_await all_at_once(std::move(sendings));
  for (const auto& id : ids) {
    auto stored = store_change(id, Durability::power);
    if (done) done = std::move(stored);
    co_await next_turn();
  }
  co_return done;
}

}  // namespace postern
