#include "app/sessions/lifecycle/ending.hpp"

#include <sys/socket.h>

#include "app/api/documents.hpp"
#include "app/exits/made_namespace.hpp"
#include "proxy/io/wall_timer.hpp"
#include "proxy/session/session.hpp"

namespace postern {
namespace {

// A little longer than the broker waits for an issuer.
constexpr std::chrono::seconds lease_ending_patience{3};

}  // namespace

Task<> SessionEnding::end_unasked(std::string id, EndCause cause) {
  std::ignore = co_await end(std::move(id), cause);
}

Task<> SessionEnding::end_when(Task<> due, std::string id, EndCause cause) {
  co_await due;
  // Not from here, since the session's end cancels this task.
  end_soon(std::move(id), cause);
}

void SessionEnding::watch_sandbox(SupervisedSession& session) {
  if (!session.keeper) return;
  session.watchers = std::make_unique<Jobs>();
  session.watchers->spawn(
      end_when(session.keeper->sandbox_gone(), session.id, EndCause::sandbox_gone));
}

void SessionEnding::watch_expiry(SupervisedSession& session) {
  session.expiry.reset();
  if (!session.expires) return;
  session.expiry = std::make_unique<Jobs>();
  session.expiry->spawn(
      end_when(wall_time_reached(*session.expires), session.id, EndCause::expired));
}

Result<Ledger> SessionEnding::stored_ledger(const std::string& id) const {
  auto file = store_.share_ledger(id);
  if (!file) return pass(file);
  return Ledger::open(std::move(*file), true);
}

SessionUsage SessionEnding::stored_usage(const std::string& id) const {
  auto ledger = stored_ledger(id);
  return ledger ? usage_in(*ledger) : SessionUsage();
}

void SessionEnding::publish_end(const SupervisedSession& session, EndCause cause,
                                const SessionUsage& usage) const {
  table_.publish("session_ended", session,
                 {{"cause", to_json(cause)}, {"usage", to_json(usage_document(usage))}});
}

Task<Result<SessionSummary>> SessionEnding::end(std::string id, EndCause cause) {
  auto passage = co_await gate_.enter();
  if (!passage) co_return no_session(id);
  if (table_.failed().contains(id)) {
    SessionSummary summary{.usage = stored_usage(id)};
    auto removed = co_await end_failed(id, cause);
    if (!removed) co_return pass(removed);
    co_return summary;
  }
  while (ending_.contains(id)) co_await session_left_;
  if (last_ended_ && last_ended_->first == id) co_return last_ended_->second;
  if (!table_.is_open(id)) co_return no_session(id);
  // A predecessor may have moved the deadline while this waited at the gate.
  if (cause == EndCause::expired && !table_.at(id).has_expired()) {
    watch_expiry(table_.at(id));
    co_return fail("it has not expired");
  }
  const bool may_have_leases = !table_.at(id).credentials.placeholders.empty();
  auto summary = co_await dismiss(id, cause);
  passage.reset();
  const auto patience = may_have_leases ? lease_ending_patience : std::chrono::seconds(0);
  co_await within(patience, lender_.end_leases(std::move(id)));
  co_return summary;
}

Task<Result<SessionSummary>> SessionEnding::dismiss(std::string id, EndCause cause) {
  const auto gone = table_.open().extract(id);
  SupervisedSession& session = gone.mapped();
  ending_.insert(id);
  const bool is_stored = session.keeping != Keeping::none;
  const bool comes_back = is_stored && cause == EndCause::daemon_stopped;
  if (comes_back && saver_.is_behind(id)) std::ignore = saver_.save_now(session, Durability::power);
  saver_.give_up_on(id);
  const EndSession message{id, boost::describe::enum_to_string(cause, "")};
  auto removed = is_stored && !comes_back ? store_.remove(id) : Result<>();
  auto pending = proxy_.call(message);
  auto summary = co_await pending;
  proxy_.release(id);
  // A successor that is starting has copies, which would keep its port from the next session.
  if (!comes_back) {
    for (const Exit& exit : session.spare_exits) ::shutdown(exit.socket.get(), SHUT_RD);
  }
  session.spare_exits.clear();
  if (summary) last_ended_.emplace(id, *summary);
  proxy_.change_own_sockets({}, session.host_listeners);
  ending_.erase(id);
  session_left_.notify();
  if (session.keeper && !comes_back) {
    session.keeper->dismantle();
    co_await remove_noted_namespace(store_.namespace_note(id));
  }
  if (removed && is_stored && !comes_back) removed = store_.sync();
  publish_end(session, cause, summary ? summary->usage : SessionUsage());
  if (!removed)
    co_return fail("it has ended, but a restart would bring it back: {}", removed.error().message);
  co_return summary;
}

Task<Result<>> SessionEnding::end_failed(std::string id, EndCause cause) {
  if (!table_.failed().contains(id)) co_return {};
  const SessionUsage usage = stored_usage(id);
  if (auto removed = store_.remove(id); !removed) co_return removed;
  const auto gone = table_.failed().extract(id);
  co_await remove_noted_namespace(store_.namespace_note(id));
  publish_end(gone.mapped()->session, cause, usage);
  co_return store_.sync();
}

Task<> SessionEnding::remove_stray_namespaces() {
  const auto notes = store_.stray_namespace_notes();
  for (const auto& note : notes) co_await remove_noted_namespace(note);
}

SupervisedSession SessionEnding::withdraw(const std::string& id) {
  auto gone = table_.open().extract(id);
  proxy_.change_own_sockets({}, gone.mapped().host_listeners);
  session_left_.notify();
  return std::move(gone.mapped());
}

Task<> SessionEnding::drop(std::string id) {
  withdraw(id);
  const EndSession message{id, "daemon_stopped"};
  std::ignore = co_await proxy_.call(message);
  proxy_.release(id);
  co_await lender_.end_leases(std::move(id));
}

Task<> SessionEnding::ended(std::string id) {
  while (table_.is_open(id) || ending_.contains(id)) co_await session_left_;
}

Task<> SessionEnding::drain() {
  table_.close();
  for (auto& [id, session] : table_.open()) session.spare_exits.clear();
  const DrainProxy message;
  auto pending = proxy_.call_all(message);
  std::ignore = co_await pending;
  co_await proxy_.predecessors().all_gone();
}

Task<> SessionEnding::end_all() {
  table_.close();
  is_ending_all_ = true;
  Jobs revocations;
  while (!table_.open().empty()) {
    const std::string id = table_.open().begin()->first;
    std::ignore = co_await dismiss(id, EndCause::daemon_stopped);
    revocations.spawn(lender_.end_leases(id));
  }
  while (!ending_.empty()) co_await session_left_;
  co_await revocations.join();
}

}  // namespace postern
