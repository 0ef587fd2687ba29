#include "app/sessions/changes/freezer.hpp"

#include "app/output/output.hpp"
#include "proxy/core/text.hpp"

namespace postern {

Task<Result<>> Freezer::set_frozen(std::vector<std::string> ids, bool frozen, std::string by) {
  std::vector<Task<Result<>>> sendings;
  sendings.reserve(ids.size());
  for (const auto& id : ids) sendings.push_back(send_frozen(id, frozen, by));
  auto done = co_await all_at_once(std::move(sendings));
  for (const auto& id : ids) {
    auto stored = saver_.store_frozen(id);
    if (done) done = std::move(stored);
    co_await next_turn();
  }
  co_return done;
}

Task<Result<>> Freezer::send_frozen(std::string id, bool frozen, std::string by) {
  if (frozen && table_.failed().contains(id)) table_.failed().at(id)->session.frozen = true;
  if (!table_.is_open(id)) co_return {};
  const FreezeSession message{id, frozen, by};
  auto pending = proxy_.call(message);
  auto done = co_await pending;
  if (!table_.is_open(id)) co_return {};
  if (!done) co_return pass(done);
  SupervisedSession& session = table_.at(id);
  if (std::exchange(session.frozen, frozen) == frozen) co_return {};
  table_.publish(frozen ? "session_frozen" : "session_thawed", session,
                 {{"by", json::string_view(by)}});
  co_return {};
}

Task<> Freezer::freeze_everywhere(std::string id) {
  std::ignore = co_await send_frozen(std::move(id), true, "on_evasion");
}

void Freezer::react_to(const EvasionSeen& seen) {
  if (!table_.is_open(seen.session_id)) return;
  SupervisedSession& session = table_.at(seen.session_id);
  table_.publish("evasion", session,
                 {{"id", to_json(printable(seen.flow_id))},
                  {"reason", to_json(printable(seen.reason))},
                  {"destination", to_json(printable(seen.destination))},
                  {"detail", to_json(printable(seen.detail))},
                  {"action", to_json(seen.action)}});
  if (seen.action == OnEvasion::alert) return;
  session.frozen = true;
  if (seen.action == OnEvasion::end) {
    ending_.end_soon(session.id, EndCause::evasion);
    return;
  }
  // The proxy that saw it has closed only its own flows.
  if (!proxy_.predecessors().empty()) jobs_.spawn(freeze_everywhere(session.id));
  if (const auto stored = saver_.store_frozen(session.id); !stored) warn(stored.error().message);
  table_.publish("session_frozen", session, {{"by", "on_evasion"}});
}

}  // namespace postern
