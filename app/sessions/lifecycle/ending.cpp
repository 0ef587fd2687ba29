#include "app/sessions/lifecycle/ending.hpp"

namespace postern {
namespace {

// A little longer than the broker waits for an issuer.
constexpr std::chrono::seconds lease_ending_patience{3};

}  // namespace

Task<> SessionEnding::end_unasked(std::string id, EndCause cause) {
  std::ignore = co_await end(std::move(id), cause);
}

Task<Result<SessionSummary>> SessionEnding::end(std::string id, EndCause cause) {
  auto passage = co_await gate_.enter();
  if (!passage) co_return no_session(id);
  if (table_.failed().contains(id)) {
    if (auto removed = end_failed(id, cause); !removed) co_return pass(removed);
    co_return SessionSummary();
  }
  while (ending_.contains(id)) co_await session_left_;
  if (last_ended_ && last_ended_->first == id) co_return last_ended_->second;
  if (!table_.is_open(id)) co_return no_session(id);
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
  session.spare_exits.clear();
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
  if (summary) last_ended_.emplace(id, *summary);
  proxy_.change_own_sockets({}, session.host_listeners);
  ending_.erase(id);
  session_left_.notify();
  if (session.keeper && !comes_back) session.keeper->dismantle();
  if (removed && is_stored && !comes_back) removed = store_.sync();
  table_.publish("session_ended", session, {{"cause", json::string_view(message.cause)}});
  if (!removed)
    co_return fail("it has ended, but a restart would bring it back: {}", removed.error().message);
  co_return summary;
}

Result<> SessionEnding::end_failed(const std::string& id, EndCause cause) {
  if (!table_.failed().contains(id)) return {};
  if (auto removed = store_.remove(id); !removed) return removed;
  const auto gone = table_.failed().extract(id);
  table_.publish("session_ended", gone.mapped()->session, {{"cause", to_json(cause)}});
  return store_.sync();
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
