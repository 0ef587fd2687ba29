#include "app/sessions/workspace_lender.hpp"

#include <algorithm>

#include "proxy/core/lists.hpp"

namespace postern {

WorkspaceLender::WorkspaceLender(const StateDirectory& state, ProxyWorkers& proxy)
    : state_(state), proxy_(proxy) {
  proxy.serve<LeaseWorkspaceKey>([this](LeaseWorkspaceKey request, const Descriptors& /*fds*/) {
    return lend(std::move(request));
  });
}

Task<> WorkspaceLender::follow(std::string session_id, view::ProjectSecrets& secrets,
                               std::string given) {
  // Any number of files that change in one turn make one message.
  struct Change {
    bool is_due;
    Signal made;
  };
  const auto change = std::make_shared<Change>(!secrets.files().empty());
  secrets.on_change([change] {
    change->is_due = true;
    change->made.notify();
  });
  view::WatchList watch_list;
  while (true) {
    while (!std::exchange(change->is_due, false)) co_await change->made;
    Workspace& workspace = by_session_[session_id];
    workspace.project = secrets.sharing().key;
    workspace.former_scopes = view::former_scopes(secrets);
    workspace.keys = view::bind_keys(secrets);
    workspace.watched = watch_list.update(secrets, given);
    // Answers that can't be read are asked for again.
    send(session_id, workspace, read_saved_answers(state_).value_or(std::vector<SavedAnswer>()));
  }
}

void WorkspaceLender::adopt_answers(const std::vector<SavedAnswer>& saved) {
  for (auto& [id, workspace] : by_session_) send(id, workspace, saved);
}

void WorkspaceLender::send(const std::string& session_id, Workspace& workspace,
                           const std::vector<SavedAnswer>& saved) {
  SetWorkspaceSecrets message{.session_id = session_id, .watched = workspace.watched};
  message.keys.reserve(workspace.keys.size());
  for (auto& [key, value] : workspace.keys) {
    key.approved = rules_of_scope(saved, workspace.scope_of(key.id));
    const auto [first, last] = workspace.former_scopes.equal_range(key.id);
    for (auto former = first; former != last; ++former) {
      for (const auto& rule : rules_of_scope(saved, former->second)) add_once(key.approved, rule);
    }
    message.keys.push_back(key);
  }
  proxy_.of(session_id).notify(message);
}

std::string WorkspaceLender::release(const std::string& session_id, const std::string& key) {
  const auto found = by_session_.find(session_id);
  if (found == by_session_.end()) return {};
  found->second.released.insert(key);
  return found->second.scope_of(key);
}

Task<Result<Lease>> WorkspaceLender::lend(LeaseWorkspaceKey request) {
  const auto found = by_session_.find(request.session_id);
  if (found == by_session_.end()) co_return fail("that session has no workspace");
  for (const auto& [key, value] : found->second.keys) {
    if (key.id != request.key) continue;
    if (key.hosts.empty() && key.logins.empty() && key.approved.empty() &&
        !found->second.released.contains(key.id)) {
      co_return fail("nobody has said where it may go");
    }
    Lease lease{key.id, {value}, wall_now() + std::chrono::hours(1)};
    co_return lease;
  }
  co_return fail("it is no longer in its file");
}

}  // namespace postern
