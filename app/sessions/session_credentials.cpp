// Which credentials each session has: the config's, its tenant's, and either of them narrowed.
#include <algorithm>

#include "app/output/output.hpp"
#include "app/sessions/sessions.hpp"
#include "proxy/core/text.hpp"
#include "proxy/ipc/broker_messages.hpp"
#include "proxy/policy/credentials/check.hpp"
#include "proxy/policy/credentials/guards.hpp"

namespace postern {
namespace {

// A little longer than the broker waits for an issuer, and shorter than clients wait for us.
constexpr std::chrono::seconds withdrawal_patience{9};

template <class T>
Task<> keep_result(Task<T> task, T& result) {
  result = co_await task;
}

}  // namespace

Config Sessions::config_for(const std::string& tenant) const {
  Config config = config_;
  std::erase_if(config.credentials,
                [&](const auto& entry) { return !is_shared_with(config_, entry.first, tenant); });
  for (const auto& [name, credential] : tenants_.of(tenant)) {
    config.credentials.insert_or_assign(name, credential);
  }
  return config;
}

const CredentialConfig* Sessions::find_credential(const SupervisedSession& session, Terms terms,
                                                  const std::string& name) const {
  const CredentialConfig* credential = nullptr;
  if (const auto& own = tenants_.of(session.tenant); own.contains(name)) {
    credential = &own.at(name);
  } else if (!session.credentials.marks_of(name).of_tenant &&
             terms.config.credentials.contains(name) &&
             is_shared_with(terms.config, name, session.tenant)) {
    credential = &terms.config.credentials.at(name);
  }
  // Its source may have become narrower than the session asks for.
  const auto narrowing = narrowing_in(terms.own_policy, name);
  if (credential != nullptr && narrowing && !narrowed(credential->source, *narrowing))
    return nullptr;
  return credential;
}

std::vector<std::string> Sessions::wanted_credentials(const SupervisedSession& session,
                                                      Terms terms) const {
  auto names = terms.settings().credentials;
  std::erase_if(names, [&](const std::string& name) {
    return find_credential(session, terms, name) == nullptr;
  });
  return names;
}

Task<Result<Sessions::Lending>> Sessions::ask_broker(const SupervisedSession& session, Terms terms,
                                                     bool check_sources) {
  EnableCredentials message{
      .session_id = session.id, .session = session.name, .check_sources = check_sources};
  if (session.keeping != Keeping::none) {
    message.allowance_file = state_.sessions() / (session.id + ".allowances");
  }
  Lending lending;
  for (const auto& name : wanted_credentials(session, terms)) {
    const bool of_tenant = tenants_.of(session.tenant).contains(name);
    if (of_tenant) lending.of_tenant.insert(name);
    if (session.credentials.marks_of(name).revoked) continue;
    message.credentials.push_back(name);
    const auto narrowing = narrowing_in(terms.own_policy, name);
    if (!of_tenant && !narrowing) continue;
    const CredentialConfig& credential = *find_credential(session, terms, name);
    auto source = narrowing ? narrowed(credential.source, *narrowing) : credential.source;
    if (!source) co_return pass(source);
    BrokerCredential own{name, credential.placeholder_prefix, std::move(*source), credential.ttl,
                         credential.max_uses};
    own.hosts = describe_hosts(credential.scope);
    own.of_tenant = of_tenant;
    message.own.push_back(std::move(own));
  }
  auto offered = co_await broker_.call(message);
  if (!offered) co_return pass(offered);
  lending.placeholders = std::move(offered->by_credential);
  co_return lending;
}

bool Sessions::take_lending(SupervisedSession& session, const Lending& lending) const {
  HeldCredentials& held = session.credentials;
  const auto history = held.history;
  const auto known = held.placeholders.size();
  for (const auto& name : lending.of_tenant) held.history.marks[name].of_tenant = true;
  const Terms terms = terms_of(session);
  held.enabled.clear();
  for (const auto& name : wanted_credentials(session, terms)) {
    // One that is revoked has its placeholder, and the broker is not asked for it.
    const auto& placeholders =
        held.marks_of(name).revoked ? held.placeholders : lending.placeholders;
    if (!placeholders.contains(name)) continue;
    const CredentialConfig& credential = *find_credential(session, terms, name);
    const auto enabled =
        held.enable(credential.scope, placeholders.at(name) + credential.placeholder_suffix);
    if (enabled) continue;
    warn(fmt::format("the session {} does not get the credential '{}': {}", printable(session.name),
                     printable(name), enabled.error().message));
  }
  std::vector<SessionCredential> real;
  real.reserve(held.enabled.size());
  for (const auto& [name, scope] : held.enabled) real.push_back({scope});
  for (const auto& scope : guards_beside(terms.settings().guards, real)) held.guard(scope);
  return held.history != history || held.placeholders.size() != known;
}

// For what has been taken away. The proxy asks for it no more, so this only ends its leases.
Task<> Sessions::bring_broker_in_step(std::vector<std::string> ids) {
  const Turn turn = co_await take_turn();
  for (const auto& id : ids) {
    const SupervisedSession* session = find(id);
    if (session != nullptr) std::ignore = co_await ask_broker(*session, terms_of(*session), false);
  }
}

Task<Result<>> Sessions::renew_credentials(std::string id) {
  if (!sessions_.contains(id)) co_return {};
  auto lending = co_await ask_broker(sessions_.at(id), terms_of(sessions_.at(id)), false);
  if (!lending) co_return pass(lending);
  if (!sessions_.contains(id)) co_return {};
  const bool changed = take_lending(sessions_.at(id), *lending);
  auto done = co_await send_policy(id);
  if (done && changed) done = store_change(id, Durability::process);
  co_return done;
}

Task<Result<>> Sessions::put_tenant_credential(std::string tenant, std::string name,
                                               json::value definition) {
  Precaution precaution;
  precaution.concerns = [&](const SupervisedSession& session) {
    return names_credential(session, tenant, name);
  };
  precaution.take = [&name](const auto& /*session*/, auto& /*policy*/, HeldCredentials& held) {
    held.history.marks[name].revoked = true;
  };
  co_return co_await with_precaution(std::move(precaution),
                                     put_in_turn(tenant, name, std::move(definition)));
}

bool Sessions::names_credential(const SupervisedSession& session, const std::string& tenant,
                                const std::string& name) const {
  return session.tenant == tenant &&
         std::ranges::count(terms_of(session).settings().credentials, name) > 0;
}

Task<Result<>> Sessions::put_in_turn(std::string tenant, std::string name, json::value definition) {
  const Turn turn = co_await take_turn();
  auto changed = tenants_.put(tenant, name, definition);
  if (!changed) co_return changed;
  const auto ids = ids_where(
      [&](const SupervisedSession& session) { return names_credential(session, tenant, name); });
  // One session's failure must not leave the others with what was replaced.
  for (const auto& id : ids) {
    if (!sessions_.contains(id)) continue;
    HeldCredentials& held = sessions_.at(id).credentials;
    Result<> done;
    // The proxy gives up the config's before the broker lends the tenant's secret under that name.
    if (!held.marks_of(name).of_tenant && held.enabled.erase(name) > 0)
      done = co_await send_policy(id);
    if (done) done = co_await renew_credentials(id);
    if (changed) changed = std::move(done);
  }
  co_return changed;
}

Task<Result<>> Sessions::remove_tenant_credential(std::string tenant, std::string name) {
  if (auto removed = tenants_.remove(tenant, name); !removed) co_return removed;
  std::vector<std::string> ids;
  for (auto& [id, session] : sessions_) {
    if (session.tenant != tenant || session.credentials.enabled.erase(name) == 0) continue;
    session.credentials.history.marks[name].of_tenant = true;
    ids.push_back(id);
  }
  jobs_.spawn(bring_broker_in_step(ids));
  co_return co_await enforce(std::move(ids));
}

Task<Result<CredentialRevocation>> Sessions::revoke(std::string name,
                                                    std::optional<std::string> tenant) {
  const bool is_the_configs = config_.credentials.contains(name);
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
  for (auto& [id, session] : sessions_) {
    if (!mark_revoked(session)) continue;
    message.session_ids.push_back(id);
    if (session.credentials.enabled.contains(name)) revocation.sessions.push_back(session.name);
  }
  std::optional<Result<Withdrawal>> withdrawal;
  Jobs telling_broker;
  telling_broker.spawn(keep_result(within(withdrawal_patience, broker_.call(message)), withdrawal));
  std::vector<std::shared_ptr<FailedSession>> closed;
  for (const auto& [id, stored] : failed_) {
    // One that can't be read may have had it.
    if (!stored->was_read) stored->session.frozen = true;
    if (!stored->was_read || mark_revoked(stored->session)) closed.push_back(stored);
  }
  auto done = co_await enforce(message.session_ids);
  for (const auto& stored : closed) {
    auto kept = store_failed(*stored);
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
