#include "app/sessions/changes/amendments.hpp"

namespace postern {

Task<Result<>> Amendments::amend(AmendSession change) {
  const std::string& id = change.session_id;
  if (!table_.is_open(id) || table_.at(id).has_expired()) co_return no_session(id);
  SupervisedSession& session = table_.at(id);
  if (session.labels == change.labels && session.expires == change.expires)
    co_return saver_.is_behind(id) ? saver_.store_change(id, Durability::power) : Result<>();

  auto labels = std::exchange(session.labels, change.labels);
  const auto expires = std::exchange(session.expires, change.expires);
  const bool shortens = change.expires && (!expires || *change.expires < *expires);
  if (auto saved = shortens ? Result<>() : saver_.save_now(session, Durability::power); !saved) {
    session.labels = std::move(labels);
    session.expires = expires;
    co_return saved;
  }
  ending_.watch_expiry(session);
  auto pending = proxy_.call(change);
  const auto told = co_await pending;
  if (!table_.is_open(id)) co_return told ? Result<>() : no_session(id);
  if (!told) {
    // The proxy saw the old deadline pass first, and has closed the session.
    table_.at(id).expires = wall_now();
    ending_.watch_expiry(table_.at(id));
    co_return std::unexpected(told.error());
  }
  json::object news{{"by", to_json(change.by)}, {"expires", nullptr}};
  if (change.expires) news["expires"] = format_time(*change.expires);
  table_.publish("session_updated", table_.at(id), std::move(news));
  co_return shortens ? saver_.store_change(id, Durability::power) : Result<>();
}

}  // namespace postern
