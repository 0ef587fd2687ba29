// Which credentials each session has: the config's, its tenant's, and either of them narrowed.
#include "app/supervisor/sessions.hpp"
#include "broker/messages.hpp"
#include "proxy/policy/credential_check.hpp"
#include "proxy/policy/guards.hpp"

namespace postern {
namespace {

const CredentialNarrowing* narrowing_of(const SupervisedSession& session, const std::string& name) {
  if (!session.own_policy) return nullptr;
  const auto found = session.own_policy->narrowings.find(name);
  return found == session.own_policy->narrowings.end() ? nullptr : &found->second;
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

const CredentialConfig* Sessions::find_credential(const SupervisedSession& session,
                                                  const std::string& name) const {
  const CredentialConfig* credential = nullptr;
  if (const auto& own = tenants_.of(session.tenant); own.contains(name)) {
    credential = &own.at(name);
  } else if (config_.credentials.contains(name) && is_shared_with(config_, name, session.tenant)) {
    credential = &config_.credentials.at(name);
  }
  // Its source may have become narrower than the session asks for.
  const auto* narrowing = narrowing_of(session, name);
  if (credential != nullptr && narrowing != nullptr && !narrowed(credential->source, *narrowing)) {
    return nullptr;
  }
  return credential;
}

std::vector<SessionCredential> Sessions::credentials_of(const SupervisedSession& session) const {
  std::vector<SessionCredential> credentials;
  for (const auto& [name, placeholder] : session.placeholders) {
    if (const auto* credential = find_credential(session, name)) {
      credentials.push_back({credential->scope, placeholder});
    }
  }
  for (CredentialScope& scope : guards_beside(policy_of(session).guards, credentials)) {
    credentials.push_back({std::move(scope), "", CredentialStanding::absent});
  }
  return credentials;
}

Task<Result<>> Sessions::enable_credentials(SupervisedSession& session, bool check_sources) {
  EnableCredentials message{.session_id = session.id,
                            .session = session.name,
                            .credentials = policy_of(session).credentials,
                            .check_sources = check_sources};
  if (session.keeping != Keeping::none) {
    message.allowance_file = state_.sessions() / (session.id + ".allowances");
  }
  for (const auto& name : message.credentials) {
    const bool of_tenant = tenants_.of(session.tenant).contains(name);
    const auto* narrowing = narrowing_of(session, name);
    if (!of_tenant && narrowing == nullptr) continue;
    const CredentialConfig& credential = *find_credential(session, name);
    auto source =
        narrowing != nullptr ? narrowed(credential.source, *narrowing) : credential.source;
    if (!source) co_return pass(source);
    BrokerCredential own{name, credential.placeholder_prefix, std::move(*source), credential.ttl,
                         credential.max_uses};
    own.hosts = describe_hosts(credential.scope);
    own.of_tenant = of_tenant;
    message.own.push_back(std::move(own));
  }
  auto offered = co_await broker_.call(message);
  if (!offered) co_return pass(offered);
  session.placeholders.clear();
  for (const auto& [name, fresh] : offered->by_credential) {
    const CredentialConfig* credential = find_credential(session, name);
    const std::string whole =
        credential != nullptr ? fresh + credential->placeholder_suffix : fresh;
    session.placeholders[name] = session.known_placeholders.try_emplace(name, whole).first->second;
  }
  co_return {};
}

Task<Result<>> Sessions::set_tenant_credential(std::string tenant, std::string name,
                                               std::optional<json::value> definition) {
  const Turn turn = co_await take_turn();
  const bool changes_owner = definition.has_value() != tenants_.of(tenant).contains(name);
  auto changed =
      definition ? tenants_.put(tenant, name, *definition) : tenants_.remove(tenant, name);
  if (!changed) co_return changed;
  // One session's failure must not leave the others with what was removed.
  for (auto& [id, session] : sessions_) {
    if (session.tenant != tenant) continue;
    const bool had_it = session.placeholders.contains(name);
    Result<> done;
    // The proxy forgets the one's hosts before the broker lends the other's secret under that name.
    if (had_it && changes_owner) {
      session.placeholders.erase(name);
      done = co_await send_policy(session);
    }
    if (done) done = co_await enable_credentials(session, false);
    if (session.placeholders.contains(name)) {
      auto sent = co_await send_policy(session);
      if (done) done = std::move(sent);
      if (done) done = store_change(session, SessionStore::Durability::process);
    }
    if (changed) changed = std::move(done);
  }
  co_return changed;
}

}  // namespace postern
