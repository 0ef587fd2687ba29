#include "app/sessions/session_saver.hpp"

#include "app/output/output.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::chrono::milliseconds saving_retry_time{250};

}  // namespace

Result<> SessionSaver::save_now(const SupervisedSession& session, Durability durability) {
  if (session.keeping == Keeping::none) return {};
  auto saved = store_.save(session, durability);
  if (saved && unsaved_.erase(session.id) > 0) {
    log_line(fmt::format("the session {} is saved again", printable(session.name)));
  }
  return saved;
}

Result<> SessionSaver::store_change(const std::string& id, Durability durability) {
  const SupervisedSession* session = table_.find(id);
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

Task<> SessionSaver::save_until_saved() {
  while (true) {
    while (unsaved_.empty()) co_await save_failed_;
    co_await sleep_for(saving_retry_time);
    for (const auto& id : std::set(unsaved_)) {
      if (const SupervisedSession* session = table_.find(id))
        std::ignore = save_now(*session, Durability::power);
      co_await next_turn();
    }
  }
}

Result<> SessionSaver::store_frozen(const std::string& id) const {
  Result<> stored;
  if (table_.failed().contains(id) && table_.failed().at(id)->session.frozen)
    stored = store_.mark_frozen(id);
  if (table_.is_open(id) && table_.open().at(id).keeping != Keeping::none)
    stored = store_.sync_ledger(id);
  if (stored) return {};
  return fail("the change holds, but a restart may undo it: {}", stored.error().message);
}

Result<> SessionSaver::store_failed(const FailedSession& stored) const {
  const std::string& id = stored.session.id;
  if (!table_.failed().contains(id)) return {};
  const bool saved = stored.was_read && store_.save(stored.session, Durability::power);
  return saved && !stored.session.frozen ? Result<>() : store_.mark_frozen(id);
}

}  // namespace postern
