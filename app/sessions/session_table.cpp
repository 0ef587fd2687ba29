#include "app/sessions/session_table.hpp"

#include "proxy/core/text.hpp"

namespace postern {

std::unexpected<Error> no_session(std::string_view id) {
  return fail("the session {} has ended", printable(id));
}

const SupervisedSession* SessionTable::find(const std::string& id) const {
  const auto found = open_.find(id);
  return found == open_.end() ? nullptr : &found->second;
}

const SupervisedSession* SessionTable::find_by_name(std::string_view name) const {
  for (const auto& [id, session] : open_) {
    if (session.name == name) return &session;
  }
  return nullptr;
}

const FailedSession* SessionTable::find_failed(std::string_view id_or_name) const {
  for (const auto& [id, stored] : failed_) {
    if (id == id_or_name || stored->session.name == id_or_name) return stored.get();
  }
  return nullptr;
}

std::vector<std::string> SessionTable::ids_where(
    const std::function<bool(const SupervisedSession&)>& chosen) const {
  std::vector<std::string> ids;
  for (const auto& [id, session] : open_) {
    if (chosen(session)) ids.push_back(id);
  }
  return ids;
}

void SessionTable::visit_after(const std::string& id, const Visitor& visit) const {
  auto open = open_.upper_bound(id);
  auto failed = failed_.upper_bound(id);
  while (open != open_.end() || failed != failed_.end()) {
    if (failed == failed_.end() || (open != open_.end() && open->first < failed->first)) {
      if (!visit(open->second, nullptr)) return;
      ++open;
    } else {
      if (!visit(failed->second->session, &failed->second->cause)) return;
      ++failed;
    }
  }
}

void SessionTable::publish(std::string_view event, const SupervisedSession& session,
                           json::object data) const {
  data["time"] = format_time(wall_now());
  data["session"] = session.name;
  data["session_id"] = session.id;
  data["labels"] = to_json(session.labels);
  if (!session.tenant.empty()) data["tenant"] = session.tenant;
  events_.publish(event, data);
}

}  // namespace postern
