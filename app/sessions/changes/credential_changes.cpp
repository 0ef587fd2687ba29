#include "app/sessions/changes/credential_changes.hpp"

#include <algorithm>

#include "proxy/ipc/broker_messages.hpp"

namespace postern {
namespace {

// A little longer than the broker waits for an issuer, and shorter than clients wait for us.
constexpr std::chrono::seconds withdrawal_patience{9};

template <class T>
Task<> keep_result(Task<T> task, T& result) {
  result = co_await task;
}

}  // namespace

Task<Result<>> CredentialChanges::put(std::string tenant, std::string name,
                                      json::value definition) {
  Precaution precaution;
  precaution.concerns = [&](const SupervisedSession& session) {
    return names_credential(session, tenant, name);
  };
  precaution.take = [&name](const auto& /*session*/, auto& /*policy*/, HeldCredentials& held) {
    held.history.marks[name].revoked = true;
  };
  co_return co_await sender_.with_precaution(std::move(precaution),
                                             put_in_turn(tenant, name, std::move(definition)));
}

bool CredentialChanges::names_credential(const SupervisedSession& session,
                                         const std::string& tenant, const std::string& name) const {
  return session.tenant == tenant &&
         std::ranges::count(provisions_.terms_of(session).settings().credentials, name) > 0;
}

Task<Result<>> CredentialChanges::put_in_turn(std::string tenant, std::string name,
                                              json::value definition) {
  const auto turn = co_await lender_.take_turn();
  auto changed = provisions_.tenants.put(tenant, name, definition);
  if (!changed) co_return changed;
  const auto ids = table_.ids_where(
      [&](const SupervisedSession& session) { return names_credential(session, tenant, name); });
  // One session's failure must not leave the others with what was replaced.
  for (const auto& id : ids) {
    if (!table_.is_open(id)) continue;
    HeldCredentials& held = table_.at(id).credentials;
    Result<> done;
    // The proxy gives up the config's before the broker lends the tenant's secret under that name.
    if (!held.marks_of(name).of_tenant && held.enabled.erase(name) > 0)
      done = co_await sender_.send(id);
    if (done) done = co_await lender_.renew(id);
    if (changed) changed = std::move(done);
  }
  co_return changed;
}

Task<Result<>> CredentialChanges::remove(std::string tenant, std::string name) {
  if (auto removed = provisions_.tenants.remove(tenant, name); !removed) co_return removed;
  std::vector<std::string> ids;
  for (auto& [id, session] : table_.open()) {
    if (session.tenant != tenant || session.credentials.enabled.erase(name) == 0) continue;
    session.credentials.history.marks[name].of_tenant = true;
    ids.push_back(id);
  }
  lender_.take_back(ids);
  co_return co_await sender_.enforce(std::move(ids));
}

Task<Result<CredentialRevocation>> CredentialChanges::revoke(std::string name,
                                                             std::optional<std::string> tenant) {
  const bool is_the_configs = provisions_.config.credentials.contains(name);
  const auto mark_revoked = [&](SupervisedSession& session) {
    HeldCredentials& held = session.credentials;
    const bool is_meant =
        tenant ? session.tenant == *tenant : held.marks_of(name).of_tenant != is_the_configs;
    if (!is_meant || !held.placeholders.contains(name)) return false;
    held.history.marks[name].revoked = true;
    return true;
  };
  CredentialRevocation revocation;
  WithdrawCredential message{name};
  for (auto& [id, session] : table_.open()) {
    if (!mark_revoked(session)) continue;
    message.session_ids.push_back(id);
    if (session.credentials.enabled.contains(name)) revocation.sessions.push_back(session.name);
  }
  std::optional<Result<Withdrawal>> withdrawal;
  Jobs telling_broker;
  auto withdrawing = predecessors_.alongside(broker_.call(message), message);
  telling_broker.spawn(
      keep_result(within(withdrawal_patience, std::move(withdrawing)), withdrawal));
  std::vector<std::shared_ptr<FailedSession>> closed;
  for (const auto& [id, stored] : table_.failed()) {
    // One that can't be read may have had it.
    if (!stored->was_read) stored->session.frozen = true;
    if (!stored->was_read || mark_revoked(stored->session)) closed.push_back(stored);
  }
  auto done = co_await sender_.enforce(message.session_ids);
  for (const auto& stored : closed) {
    auto kept = saver_.store_failed(*stored);
    if (done) done = std::move(kept);
  }
  co_await telling_broker.join();
  if (!done) co_return pass(done);
  if (!withdrawal) {
    revocation.issuer_failure = "the broker does not answer";
  } else {
    revocation.issuer_failure = *withdrawal ? (*withdrawal)->failure : withdrawal->error().message;
  }
  co_return revocation;
}

}  // namespace postern
